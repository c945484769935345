//! Engine.IO payloads, Socket.IO packets, requests, the limits on JSON, and topic messages.

use proptest::collection::{btree_map, vec};
use proptest::option;
use proptest::prelude::*;
use proptest::sample::select;
use serde_json::{Value, json};

use super::laws::{self, split_payload};
use super::{bytes, damaged, seeded, text};
use crate::model::{Batch, Content, Time};
use crate::protocol::engineio::{Carrier, Framing, Incoming, Version};
use crate::protocol::json::{check_arguments, check_payload};
use crate::protocol::packet::{Kind, Packet};
use crate::protocol::request::{self, Dialect, Event, Verb};
use crate::protocol::wire::{self, Style};

const PLACEHOLDER: &str = r#"{"_placeholder":true,"num":0}"#;

fn value() -> impl Strategy<Value = Value> {
    let leaf = prop_oneof![Just(Value::Null), any::<i64>().prop_map(Value::from), text().prop_map(Value::from)];
    leaf.prop_recursive(3, 8, 3, |inner| {
        prop_oneof![
            vec(inner.clone(), 0..3).prop_map(Value::from),
            btree_map(text(), inner, 0..3).prop_map(|members| json!(members)),
        ]
    })
}

fn polling() -> impl Strategy<Value = Framing> {
    select(&[Version::V3, Version::V4]).prop_map(|version| Framing { version, carrier: Carrier::Polling })
}

fn body(framing: Framing, packets: &[(String, Vec<Vec<u8>>)]) -> Vec<u8> {
    let mut out = Vec::new();
    packets.iter().for_each(|(text, attachments)| framing.push(&mut out, text, attachments));
    out.split_off(framing.lead())
}

fn packets() -> impl Strategy<Value = Vec<(String, Vec<Vec<u8>>)>> {
    vec((value().prop_map(|value| format!("42{value}")), vec(bytes(), 0..3)), 1..4)
}

/// An event's name and arguments, from its whole Engine.IO packet.
fn event(packet: &Incoming, namespace: &str, attachments: usize, id: Option<u64>) -> Value {
    let Incoming::Text(text) = packet else { panic!("not text: {packet:?}") };
    let packet = Packet::parse(text.strip_prefix('4').unwrap()).unwrap();
    assert_eq!(packet, Packet { attachments, id, data: packet.data, ..Packet::new(Kind::Event, namespace) });
    serde_json::from_str(packet.data).unwrap()
}

proptest! {
    #![proptest_config(seeded(128))]

    #[test]
    fn a_payload_comes_back(framing in polling(), packets in packets()) {
        let expected = packets.iter().flat_map(|(text, attachments)| {
            std::iter::once(Incoming::Text(text)).chain(attachments.iter().map(|bytes| Incoming::Binary(bytes.into())))
        });
        let body = body(framing, &packets);
        prop_assert_eq!(split_payload(framing.version, &body, false), Ok(expected.collect()));
    }

    #[test]
    fn a_version_3_packet_is_refused_wherever_it_is_cut_short(text in text(), binary: bool, octets: bool) {
        let text = format!("4{text}");
        let (body, expected) = if octets {
            let length: Vec<_> = text.len().to_string().bytes().map(|digit| digit - b'0').collect();
            let (kind, data) = (if binary { 4 } else { b'4' }, &text.as_bytes()[1..]);
            let expected = if binary { Incoming::Binary(data.into()) } else { Incoming::Text(&text) };
            ([&[binary.into()], &length[..], &[0xff, kind], data].concat(), expected)
        } else {
            (format!("{}:{text}", text.encode_utf16().count()).into_bytes(), Incoming::Text(&text))
        };
        prop_assert_eq!(split_payload(Version::V3, &body, octets), Ok(vec![expected]));
        prop_assert!((1..body.len()).all(|length| split_payload(Version::V3, &body[..length], octets).is_err()));
    }

    #[test]
    fn damaged_payloads_keep_the_laws(input in damaged((polling(), packets()).prop_map(|(to, all)| body(to, &all)))) {
        laws::payload(&input);
    }

    #[test]
    fn a_packet_comes_back(
        (kind, attachments) in prop_oneof![
            (select(&[Kind::Connect, Kind::Disconnect, Kind::ConnectError]), Just(0)),
            (select(&[Kind::Event, Kind::Ack]), 0..12usize),
        ],
        namespace in "/[a1/?=é😀-]{0,6}",
        id: Option<u64>,
        data in option::of(value()),
    ) {
        let data = data.map(|value| format!("[{value}]")).unwrap_or_default();
        let packet = Packet { kind, attachments, namespace: &namespace, id, data: &data };
        let text = packet.to_text();
        prop_assert_eq!(Packet::parse(&text[1..]), Ok(packet));
    }

    #[test]
    fn a_publish_is_read_with_its_payload_untouched(topic in text(), key in option::of(text()), payload in value()) {
        let payload = format!("{payload:#}");
        let (quoted_topic, quoted_key) = (json!(topic), json!(key));
        let array = format!(r#"["publish",{{"x":[],"topic":{quoted_topic},"payload":{payload},"key":{quoted_key}}},1]"#);
        let Ok(Event::Request(Verb::Publish, fields)) = request::parse_event(&array, Dialect::Topics) else {
            panic!("not read: {array}")
        };
        prop_assert_eq!((fields.topic.as_deref(), fields.key.as_deref()), (Some(&*topic), key.as_deref()));
        prop_assert_eq!(fields.payload.map(|raw| raw.get()), Some(&*payload));
        let mut prefixes = array.char_indices().map(|(at, _)| &array[..at]);
        prop_assert!(prefixes.all(|prefix| request::parse_event(prefix, Dialect::Topics).is_err()));
    }

    #[test]
    fn damaged_packets_keep_the_laws(
        input in damaged((0..4usize, value()).prop_map(|(form, value)| match form {
            0 => format!(r#"0/a,{{"token":{value}}}"#),
            1 => format!(r#"27["publish",{{"topic":"t","payload":{value}}}]"#),
            2 => format!(r#"51-["e",{value},{PLACEHOLDER}]"#),
            _ => format!("2[{value}]"),
        }.into_bytes())),
    ) {
        laws::packet(&String::from_utf8_lossy(&input));
    }

    #[test]
    fn only_brackets_outside_strings_count_as_depth(text in text(), levels in 126..131usize, binary_levels in 96..101usize) {
        let nest = |levels, core: &str| format!("{}{core}{}", "[".repeat(levels), "]".repeat(levels));
        let (plain, binary) = (nest(levels, &json!(text).to_string()), nest(binary_levels, PLACEHOLDER));
        prop_assert_eq!(check_payload(&plain, 0).is_ok(), levels <= 128);
        prop_assert_eq!(check_arguments(&plain, 0).is_ok(), levels <= 129);
        prop_assert_eq!(check_payload(&binary, 1).is_ok(), binary_levels < 98);
        prop_assert_eq!(check_arguments(&binary, 1).is_ok(), binary_levels < 100);
    }

    #[test]
    fn topic_messages_are_read_back_in_each_format(
        (framing, bare, ack_required, callback) in (polling(), any::<bool>(), any::<bool>(), any::<Option<u64>>()),
        topic in text(),
        messages in vec((option::of(text()), option::of(text()), value(), vec(bytes(), 0..2)), 1..4),
    ) {
        let mut batch = Batch::new(0xab, 9, Time(0), None);
        for (key, from, payload, attachments) in &messages {
            batch.push(Content { key: key.as_deref(), from: from.as_deref(), json: &payload.to_string(), attachments });
        }
        let style = Style { framing, namespace: "/n", spelling: "/n/", topic: &topic, bare, ack_required };
        let (out, bounds) = style.encode(&batch);
        prop_assert_eq!((bounds.len(), bounds.last()), (messages.len() + 1, Some(&out.len())));
        for (index, (key, from, payload, attachments)) in messages.iter().enumerate() {
            let seq = 9 + index;
            let mut metadata = json!({
                "namespace": "/n", "topic": topic, "messageId": format!("ab-{seq}"), "ackRequired": ack_required,
                "seq": seq, "key": key, "from": from,
            });
            metadata.as_object_mut().unwrap().retain(|_, value| !value.is_null());
            let expected = match (bare, ack_required) {
                (false, _) => json!(["topic-message", { "metadata": metadata, "payload": payload }]),
                (true, true) => json!([topic, payload, metadata]),
                (true, false) => json!([topic, payload]),
            };
            let framed = &out[bounds[index] + framing.lead()..bounds[index + 1]];
            let packets = split_payload(framing.version, framed, false).unwrap();
            prop_assert_eq!(event(&packets[0], "/n/", attachments.len(), None), expected);
            let binary: Vec<_> = attachments.iter().map(|bytes| Incoming::Binary(bytes.into())).collect();
            prop_assert_eq!(&packets[1..], binary);

            let queued = wire::queue_data("/", 3, batch.get(index), callback);
            let expected = json!(["data", { "sequence": 3, "data": payload }]);
            prop_assert_eq!(event(&Incoming::Text(&queued), "/", attachments.len(), callback), expected);
        }
    }
}

#[test]
fn a_placeholder_must_name_an_attachment() {
    for (json, valid) in [
        (PLACEHOLDER, true),
        (r#"{ "num" : 0, "_placeholder" : true }"#, true),
        (r#"["_placeholder","\ud800"]"#, true),
        (r#"{"_placeholder":true,"num":1}"#, false),
        (r#"{"\u005fplaceholder":true,"num":1}"#, false),
        (r#"{"_placeholder":true,"num":"length"}"#, false),
        (r#"{"_placeholder":true,"num":0,"num":1}"#, false),
    ] {
        assert_eq!(check_payload(json, 1).is_ok(), valid, "{json}");
    }
}
