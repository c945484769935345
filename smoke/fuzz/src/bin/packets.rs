#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| streamfence_fuzz::packets(input));
