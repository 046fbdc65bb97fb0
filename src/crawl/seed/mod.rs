//! Seeding: adding a source's start URLs and lists to a job.
//!
//! `inputs` opens the lists, and refuses one that is empty or unreadable before a job exists. The [`Seeder`] then
//! streams them into the store in batches, while the job is already being crawled. Last, it seals the job. A job
//! cannot finish until it is sealed.

mod inputs;
mod seeder;

pub use inputs::{InputFiles, column_name, definition_of, load_definition, open_list, open_list_text, seed_unattended};
pub use seeder::{NamedList, SeedError, SeedSources, Seeder};
