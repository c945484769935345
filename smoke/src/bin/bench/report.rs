//! Running the chosen scenarios, and printing their figures as a Markdown table.

use std::process::ExitCode;

pub struct Report {
    wanted: Vec<String>,
    runs: usize,
    rows: usize,
    missed: Vec<String>,
}

/// What a figure, or its ratio to another, should be.
#[derive(Clone, Copy)]
pub enum Target {
    None,
    AtLeast(f64),
    AtMost(f64),
}

impl Report {
    pub fn new(wanted: Vec<String>, runs: usize) -> Report {
        Report { wanted, runs, rows: 0, missed: Vec::new() }
    }

    /// Measures the product and something else in turn. The target is for the ratio of the two.
    pub fn compare(
        &mut self,
        (name, unit): (&str, &str),
        mut ours: impl FnMut() -> f64,
        (other, mut theirs): (&str, impl FnMut() -> f64),
        target: Target,
    ) {
        if self.wants(name) {
            let pairs: Vec<(f64, f64)> = (0..self.runs).map(|_| (ours(), theirs())).collect();
            let of = |figure: fn(&(f64, f64)) -> f64| median(pairs.iter().map(figure).collect());
            let ratio = of(|(ours, theirs)| ours / theirs);
            let cells =
                [short(of(|pair| pair.0)), format!("{other}: {}", short(of(|pair| pair.1))), format!("{ratio:.2}×")];
            self.print(name, unit, cells, ratio, target);
        }
    }

    /// Measures the product alone. The target is for the figure.
    pub fn measure(&mut self, (name, unit): (&str, &str), mut ours: impl FnMut() -> f64, target: Target) {
        if self.wants(name) {
            let figure = median((0..self.runs).map(|_| ours()).collect());
            self.print(name, unit, [short(figure), String::new(), String::new()], figure, target);
        }
    }

    /// Measures a rate at ten times a load and at that load. A cost that grows in step leaves the rate as it was.
    pub fn scaling(&mut self, row: (&str, &str), small: usize, rate: impl Fn(usize) -> f64) {
        self.compare(row, || rate(10 * small), ("a tenth of the load", || rate(small)), Target::AtLeast(0.5));
    }

    pub fn finish(self) -> ExitCode {
        match (self.rows, self.missed.len()) {
            (0, _) => eprintln!("no scenario's name starts with any of {:?}", self.wanted),
            (_, 0) => return ExitCode::SUCCESS,
            _ => eprintln!("short of the target: {}", self.missed.join(", ")),
        }
        ExitCode::FAILURE
    }

    fn wants(&self, name: &str) -> bool {
        self.wanted.is_empty() || self.wanted.iter().any(|wanted| name.starts_with(wanted))
    }

    fn print(&mut self, name: &str, unit: &str, [ours, theirs, ratio]: [String; 3], judged: f64, target: Target) {
        let (target, met) = match target {
            Target::None => (String::new(), true),
            Target::AtLeast(least) => (format!("≥ {least}"), judged >= least),
            Target::AtMost(most) => (format!("≤ {most}"), judged <= most),
        };
        if self.rows == 0 {
            println!("| Scenario | Unit | StreamFence | Beside | Ratio | Target |\n|---|---|---|---|---|---|");
        }
        println!(
            "| `{name}` | {unit} | {ours} | {theirs} | {ratio} | {target}{} |",
            if met { "" } else { " **missed**" }
        );
        self.rows += 1;
        self.missed.extend((!met).then(|| name.to_owned()));
    }
}

fn median(mut figures: Vec<f64>) -> f64 {
    figures.sort_by(f64::total_cmp);
    figures[figures.len() / 2]
}

/// Three significant digits.
fn short(figure: f64) -> String {
    let (figure, suffix) = match figure {
        1e6.. => (figure / 1e6, "M"),
        1e4.. => (figure / 1e3, "k"),
        _ => (figure, ""),
    };
    let decimals = [100.0, 10.0].into_iter().filter(|bound| figure < *bound).count();
    format!("{figure:.decimals$}{suffix}")
}
