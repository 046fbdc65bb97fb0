//! The facts on which a job is judged. The rules themselves are in [`crate::model::verdict`].
//!
//! When a job has nothing left to fetch, `ops::finish` first calls `redirects`, which may queue some pages again. If it
//! has not, `findings` gathers what is wrong with the job. A job with no findings is verified.

pub mod findings;
pub mod redirects;
pub mod repair;
pub mod trend;
