//! Saving downloads and articles in a folder of the user's.
//!
//! A file's path follows from its URL, so that no two URLs share one and fetching a URL again replaces its file. The
//! [`Folder`] writes it under a temporary name, syncs it and renames it, and only then is its request's outcome
//! committed. So a file is whole or absent, and a request that has succeeded has its file.

mod extension;
mod folder;
mod name;

pub use extension::{is_document, is_named_as_binary, is_named_as_page, is_named_as_text};
pub use folder::{Folder, SaveError};
pub use name::{NameHints, download_name, markdown_name};
