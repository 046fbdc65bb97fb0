//! Copying a store into a SQLite file. The two schemas have the same tables and columns.

use std::path::Path;

use crate::store::sql::{Access, Database};
use crate::store::value::{Row, values};
use crate::store::{Cause, Durability, Location, Purpose, Result, Store};

pub fn to_sqlite(from: &mut dyn Database, path: &Path) -> Result<(), Cause> {
    let mut copy = Store::open(&Location::Sqlite(path.into()), Purpose::Create(Durability::Normal))
        .map_err(|error| error.cause)?;
    let to = &mut *copy.database;
    let tables = to.run("SELECT name FROM sqlite_schema WHERE type = 'table' AND name NOT LIKE 'sqlite%'", &[])?;
    for table in tables.read(Row::take::<String>)? {
        let columns =
            to.run("SELECT name FROM pragma_table_info($1)", &values![table.as_str()])?.read(Row::take::<String>)?;
        let slots: Vec<_> = (1..=columns.len()).map(|slot| format!("${slot}")).collect();
        let (columns, slots) = (columns.join(", "), slots.join(", "));
        from.run(&format!("DECLARE all_{table} NO SCROLL CURSOR FOR SELECT {columns} FROM {table}"), &[])?;
        loop {
            let rows: Vec<_> =
                from.run(&format!("FETCH 200 FROM all_{table}"), &[])?.rows.into_iter().map(Row::into_values).collect();
            if rows.is_empty() {
                break;
            }
            to.begin(Access::Write)?;
            to.run_each(
                &format!("INSERT INTO {table} ({columns}) VALUES ({slots})"),
                &rows.iter().map(Vec::as_slice).collect::<Vec<_>>(),
            )?;
            to.commit()?;
        }
    }
    copy.database.close()
}
