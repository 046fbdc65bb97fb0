//! One suite, on both backends.

mod wal;

use std::any::Any;

use super::Location;

/// A place for a new store, which lasts as long as the second value does.
type TestLocation = (Location, Box<dyn Any>);

#[path = "."]
mod sqlite {
    mod protocol;
    mod steps;

    pub(super) fn new_location() -> super::TestLocation {
        let directory = tempfile::TempDir::new().unwrap();
        (super::Location::Sqlite(directory.path().join("store")), Box::new(directory))
    }
}

#[path = "."]
#[expect(clippy::duplicate_mod, reason = "one suite runs on both backends")]
mod postgres {
    mod protocol;
    mod steps;

    fn new_location() -> super::TestLocation {
        let schema = testkit::Schema::default();
        (super::Location::parse(schema.url().as_ref()).unwrap(), Box::new(schema))
    }
}
