//! Runs the real demo with the dashboard watching it, and writes their screens to `docs/demo.svg` and `docs/top.svg`.

mod svg;

use std::path::Path;
use std::time::{Duration, Instant};
use std::{fs, thread};

use clap::Parser;
use streamfence_demo::{Demo, Error, Options};
use streamfence_top::top::{Source, Top};
use streamfence_top::{Screen, render};

/// Late enough for every policy to have shown its character, and within the story's opening words.
const MOMENT: Duration = Duration::from_millis(7500);

fn main() -> Result<(), Error> {
    let mut demo = Demo::start(Options::parse_from(["streamfence-demo"]))?;
    let feed = [demo.management_ports()[0].to_string().parse()?];
    let mut top = Top::new(&feed).reading_from(Source::start(&feed, None, Duration::from_millis(250)));
    let start = Instant::now();
    while start.elapsed() < MOMENT {
        demo.update();
        top.update();
        thread::sleep(Duration::from_millis(50));
    }
    let pictures = [
        ("demo.svg", svg::draw(&render(&demo, 120, 36), demo.caption())),
        ("top.svg", svg::draw(&render(&top, 120, 36), "streamfence-top, watching the demo's feed server")),
    ];
    let report = demo.finish()?;
    if !report.balanced {
        return Err(report.to_string().into());
    }
    for (name, picture) in pictures {
        fs::write(Path::new(env!("CARGO_MANIFEST_DIR")).join("../docs").join(name), picture)?;
        println!("wrote docs/{name}");
    }
    Ok(())
}
