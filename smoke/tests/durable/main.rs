//! Durable topics on files: consumers, crashes, damage, and a fleet of devices.

mod consumers;
mod crashes;
mod files;
mod fleet;
mod load;
mod support;

/// Makes a test of each case that holds wherever durable topics are kept.
macro_rules! cases {
    ($($case:ident),* $(,)?) => {
        mod on_files {
            $(#[test]
            fn $case() {
                let directory = tempfile::tempdir().unwrap();
                super::$case(&crate::support::Home(format!("durablePath: {:?}", directory.path())));
            })*
        }
    };
}
use cases;
