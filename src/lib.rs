//! A web crawler for jobs that run unattended.
#![allow(dead_code, unused_imports)]

mod extract;
mod fetch;
mod model;
mod parse;
mod source;
mod store;

/// Settings for a property test that is quick and tries the same inputs on every run.
#[cfg(test)]
fn seeded(cases: u32) -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
