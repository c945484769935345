//! Just enough WebSocket framing for the load and the floor, at a cost that hides neither server.

/// Appends one text frame. A client's are masked.
pub fn push_text(out: &mut Vec<u8>, text: &[u8], masked: bool) {
    let bit = if masked { 0x80 } else { 0 };
    out.push(0x81);
    match text.len() {
        length @ ..126 => out.push(bit | length as u8),
        length @ ..65536 => out.extend([bit | 126].into_iter().chain((length as u16).to_be_bytes())),
        length => out.extend([bit | 127].into_iter().chain((length as u64).to_be_bytes())),
    }
    const KEY: [u8; 4] = [0x37, 0xfa, 0x21, 0x3d];
    out.extend_from_slice(if masked { &KEY } else { &[] });
    let start = out.len();
    out.extend_from_slice(text);
    if masked {
        apply_mask(&mut out[start..], KEY);
    }
}

/// Calls `each` with every whole frame's payload and whether it is compressed, and tells how many bytes they took.
pub fn each_frame(input: &mut [u8], mut each: impl FnMut(&[u8], bool)) -> usize {
    let mut used = 0;
    while let Some((head, length)) = measure(&input[used..]) {
        let Some(frame) = input.get_mut(used..used + head + length) else { break };
        let (head_bytes, payload) = frame.split_at_mut(head);
        if head_bytes[1] & 0x80 != 0 {
            apply_mask(payload, *head_bytes.last_chunk().unwrap());
        }
        each(payload, head_bytes[0] & 0x40 != 0);
        used += head + length;
    }
    used
}

/// The lengths of the first frame's head and payload.
fn measure(input: &[u8]) -> Option<(usize, usize)> {
    let ([_, second], rest) = input.split_first_chunk()?;
    let (head, length) = match second & 0x7f {
        126 => (4, u16::from_be_bytes(*rest.first_chunk()?).into()),
        127 => (10, u64::from_be_bytes(*rest.first_chunk()?) as usize),
        length => (2, length.into()),
    };
    Some((head + if second & 0x80 != 0 { 4 } else { 0 }, length))
}

fn apply_mask(payload: &mut [u8], key: [u8; 4]) {
    payload.iter_mut().enumerate().for_each(|(index, byte)| *byte ^= key[index & 3]);
}
