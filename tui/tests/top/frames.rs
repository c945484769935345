//! Whole frames, after keys.

use crossterm::event::KeyCode;
use insta::assert_snapshot;
use streamfence::Snapshot;
use streamfence_top::top::{Reading, Top};
use streamfence_top::{Screen, render, to_text};

use crate::data::{snapshot, watching};

fn after(mut top: Top, keys: &str) -> Top {
    for key in keys.chars() {
        let code = match key {
            '\n' => KeyCode::Enter,
            '\t' => KeyCode::Tab,
            '\x1b' => KeyCode::Esc,
            other => KeyCode::Char(other),
        };
        assert!(top.key(code.into()).is_continue());
    }
    top
}

fn pressed(keys: &str) -> Top {
    after(watching(&["9093"]), keys)
}

fn given(mut top: Top, server: usize, result: Result<Snapshot, &str>) -> Top {
    top.take(Reading { server, at_ms: 42_000, result: result.map_err(str::to_owned) });
    top
}

fn small(top: &Top) -> String {
    to_text(&render(top, 80, 24))
}

#[test]
fn every_view_at_both_sizes() {
    let views =
        [("overview", ""), ("lane", "\n"), ("topic", "\t\n"), ("help", "?"), ("filter", "/prices"), ("sorted", "sr ")];
    for (name, keys) in views {
        let top = pressed(keys);
        assert_snapshot!(format!("{name}_80x24"), small(&top));
        assert_snapshot!(format!("{name}_120x36"), to_text(&render(&top, 120, 36)));
    }
}

#[test]
fn a_lost_server_shows_as_lost_and_takes_its_figures_with_it() {
    assert_snapshot!("all_lost", small(&given(pressed(""), 0, Err("nothing listens there"))));
    let two = given(watching(&["9093", "9095"]), 1, Err("it needs a token: set STREAMFENCE_MANAGEMENT_TOKEN"));
    assert_snapshot!("one_lost", small(&two));
}

#[test]
fn a_server_without_clients_says_so() {
    let mut idle = Snapshot::default();
    (idle.ready, idle.uptime_ms) = (true, 1500);
    assert_snapshot!("idle", small(&given(Top::new(&["9093".parse().unwrap()]), 0, Ok(idle))));
}

#[test]
fn the_selection_and_the_detail_follow_a_lane_as_the_order_changes() {
    let mut later = snapshot(31);
    later.lanes[1].lag_ms = 99_000;
    let top = given(pressed("j"), 0, Ok(later.clone()));
    assert!(small(&top).contains("▸billing"));
    let top = after(top, "\n");
    assert!(small(&top).contains("billing on /control orders"));
    later.lanes.remove(1);
    assert!(small(&given(top, 0, Ok(later))).contains("This lane has ended"));
}

#[test]
fn a_filter_takes_any_letter_and_escape_clears_it() {
    assert!(small(&pressed("/q s\n")).contains("matching \"q s\""));
    assert_eq!(small(&pressed("/q s\n\x1b")), small(&pressed("")));
}

#[test]
fn text_from_clients_cannot_steer_the_terminal() {
    const EVIL: &str = "\x1b]0;x\x07\u{9b}2J\r\u{202e}";
    let mut evil = snapshot(31);
    let lane = &mut evil.lanes[0];
    (lane.topic, lane.client_id, lane.consumer, lane.principal) =
        (EVIL.into(), EVIL.into(), Some(EVIL.into()), Some(EVIL.into()));
    for keys in ["", "\n"] {
        let frame = small(&after(given(pressed(""), 0, Ok(evil.clone())), keys));
        assert!(frame.contains("�]0;x��2J��"), "{frame}");
        assert!(!frame.contains(|c: char| (c.is_control() && c != '\n') || c == '\u{202e}'));
    }
}

#[test]
fn every_view_fills_any_size() {
    for keys in ["", "\t", "\n", "\t\n", "?"] {
        let top = after(watching(&["1", "2", "3", "4", "5"]), keys);
        for (width, height) in [(0, 0), (1, 1), (59, 40), (60, 16), (61, 17), (75, 21), (300, 16), (60, 90)] {
            let frame = to_text(&render(&top, width, height));
            assert_eq!(frame.lines().count(), usize::from(height));
            assert_eq!(frame.contains("streamfence-top") || frame.contains("Help"), width >= 60, "{frame}");
        }
    }
}
