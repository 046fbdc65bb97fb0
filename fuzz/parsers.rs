//! Fuzzes the parser that `PARSER` names. `scripts/fuzz` runs it.

#![no_main]

use std::sync::LazyLock;

use holdfast::fuzz::{TARGETS, Target};

static TARGET: LazyLock<Target> = LazyLock::new(|| {
    let wanted = std::env::var("PARSER").unwrap_or_default();
    TARGETS.into_iter().find(|(name, _)| *name == wanted).expect("PARSER names a folder of fuzz/samples").1
});

libfuzzer_sys::fuzz_target!(|input: &[u8]| TARGET(input));
