//! Runs with no terminal.

use std::net::TcpListener;
use std::process::Command;

use serde_json::Value;

use crate::{FREE_PORTS, PROGRAM};

/// The closing JSON and the narration.
fn run(arguments: &[&str]) -> (Value, String) {
    let temp = tempfile::tempdir().unwrap();
    let output = Command::new(PROGRAM).args(arguments).env("TMPDIR", temp.path()).current_dir(&temp).output().unwrap();
    let (json, narration) = (String::from_utf8(output.stdout).unwrap(), String::from_utf8(output.stderr).unwrap());
    assert!(output.status.success(), "{narration}{json}");
    assert_eq!(json.lines().count(), 1);
    assert_eq!(temp.path().read_dir().unwrap().count(), 0, "files are left");
    (serde_json::from_str(&json).unwrap(), narration)
}

fn run_scenario(name: &str, seconds: &str) -> Value {
    run(&[&FREE_PORTS[..], &["--headless", "--clients=60", "--scenario", name, "--seconds", seconds]].concat()).0
}

#[test]
fn the_policies_diverge_and_every_ledger_matches_its_client() {
    let report = run_scenario("policies", "3");
    let groups = report["groups"].as_array().unwrap();
    assert_eq!((groups.len(), &report["balanced"]), (15, &Value::Bool(true)));
    for group in groups.iter().filter(|group| group["role"] == "slow") {
        let (server, client) = (&group["server"], &group["client"]);
        let expected = match group["policy"].as_str().unwrap() {
            "REJECT_NEW" | "DROP_OLDEST" => (true, false),
            "COALESCE" | "SNAPSHOT_ONLY" => (false, true),
            _ => (false, false),
        };
        assert_eq!((server["lost"] != 0, server["superseded"] != 0), expected, "{group}");
        assert_eq!((&client["received"], &client["toldLost"]), (&server["delivered"], &server["lost"]));
        assert_eq!(server["offered"], report["published"]);
    }
}

#[test]
fn the_other_scenarios_balance() {
    std::thread::scope(|scope| {
        for (name, clients) in [("reliable", 4), ("spill", 4), ("reconnect", 4), ("swarm", 60)] {
            scope.spawn(move || {
                let report = run_scenario(name, "1");
                assert_eq!((&report["balanced"], &report["clients"]), (&Value::Bool(true), &clients.into()));
                assert_ne!(report["published"], 0);
            });
        }
    });
}

#[test]
#[ignore = "needs redis-server, and runs under make interop"]
#[cfg(unix)]
fn the_cluster_loses_nothing_when_a_node_stops_and_leaves_no_keys() {
    use redis::Commands;

    let home = tempfile::tempdir().unwrap();
    let arguments = ["--port", "0", "--unixsocket", "redis.sock", "--save", "", "--logfile", "redis.log"];
    let mut server = Command::new("redis-server").args(arguments).current_dir(&home).spawn().unwrap();
    let url = format!("redis+unix://{}/redis.sock", home.path().display());
    let outcome = std::panic::catch_unwind(|| {
        let connect = |_| {
            std::thread::sleep(std::time::Duration::from_millis(10));
            redis::Client::open(&*url).unwrap().get_connection().ok()
        };
        let mut redis = (0..3000).find_map(connect).unwrap();
        let (report, story) =
            run(&[&FREE_PORTS[..], &["--scenario=cluster", "--seconds=19", "--redis", &url]].concat());
        assert!(story.contains("Node 2 stops"), "{story}");
        for (group, moves) in report["groups"].as_array().unwrap().iter().zip([0, 2, 1]) {
            assert_eq!(
                (&group["client"]["received"], &group["client"]["reconnects"]),
                (&report["published"], &moves.into())
            );
        }
        assert_eq!(redis.keys::<_, Vec<String>>("*").unwrap(), [""; 0]);
    });
    server.kill().and_then(|()| server.wait()).unwrap();
    outcome.unwrap();
}

#[test]
fn a_taken_port_gives_way_to_a_free_one() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = taken.local_addr().unwrap().port();
    let flags = [0, 1, 2, 3].map(|index| FREE_PORTS[index].replace("=0", &format!("={}", [port, 0, 0, port][index])));
    let arguments: Vec<&str> = flags.iter().map(String::as_str).chain(["--scenario=reliable", "--seconds=1"]).collect();
    let (report, narration) = run(&arguments);
    assert_eq!(report["balanced"], true);
    assert!(narration.contains("http://127.0.0.1:") && !narration.contains(&format!(":{port}/")), "{narration}");
}
