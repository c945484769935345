//! Runs the real demo and writes its screen to `docs/demo.svg`, or to the path given.

mod svg;

use std::time::{Duration, Instant};
use std::{env, fs, thread};

use clap::Parser;
use streamfence_demo::{Demo, Error, Options};
use streamfence_top::Screen;

/// Late enough for every policy to have shown its character, and within the story's opening words.
const MOMENT: Duration = Duration::from_millis(7500);

fn main() -> Result<(), Error> {
    let path = env::args().nth(1).unwrap_or(concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/demo.svg").into());
    let mut demo = Demo::start(Options::parse_from(["streamfence-demo"]))?;
    let start = Instant::now();
    while start.elapsed() < MOMENT {
        demo.update();
        thread::sleep(Duration::from_millis(50));
    }
    let picture = svg::draw(&streamfence_top::render(&demo, 120, 36), demo.caption());
    let report = demo.finish()?;
    if !report.balanced {
        return Err(report.to_string().into());
    }
    fs::write(&path, picture)?;
    println!("wrote {path}");
    Ok(())
}
