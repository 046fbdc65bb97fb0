//! Copying a store to and from a SQLite file. The two schemas have the same tables and columns.

use std::path::Path;

use crate::store::db::connection::Store;
use crate::store::db::error::{DbError, Result};
use crate::store::db::location::Location;
use crate::store::db::options::{Durability, OpenMode};
use crate::store::db::sql::{Access, Database};
use crate::store::db::sqlite::Sqlite;
use crate::store::db::value::{Row, values};

const BATCH_ROWS: usize = 200;

struct Table {
    name: String,
    columns: Vec<String>,
}

impl Table {
    fn all_in(sqlite: &mut dyn Database) -> Result<Vec<Self>, DbError> {
        let names =
            sqlite.run("SELECT name FROM sqlite_schema WHERE type = 'table' AND name NOT LIKE 'sqlite%'", &[])?;
        let mut tables = Vec::new();
        for name in names.read(Row::take::<String>)? {
            let columns = sqlite.run("SELECT name FROM pragma_table_info($1)", &values![name.as_str()])?;
            tables.push(Self { columns: columns.read(Row::take)?, name });
        }
        Ok(tables)
    }

    /// Inserts rows into this table. `clause` goes before `VALUES`.
    fn insert(&self, to: &mut dyn Database, clause: &str, rows: Vec<Row>) -> Result<(), DbError> {
        let slots: Vec<_> = (1..=self.columns.len()).map(|slot| format!("${slot}")).collect();
        let columns = self.columns.join(", ");
        let slots = slots.join(", ");
        let sql = format!("INSERT INTO {} ({columns}) {clause} VALUES ({slots})", self.name);
        let rows: Vec<_> = rows.into_iter().map(Row::into_values).collect();
        to.run_each(&sql, &rows.iter().map(Vec::as_slice).collect::<Vec<_>>()).map(drop)
    }
}

pub fn to_sqlite(from: &mut dyn Database, path: &Path) -> Result<(), DbError> {
    let purpose = OpenMode::Create(Durability::Normal);
    let mut copy = Store::new(Box::new(Sqlite::open(path, purpose)?), Location::Sqlite(path.into()));
    copy.migrate(purpose).map_err(|error| error.cause)?;
    let to = &mut *copy.database;
    for table in Table::all_in(to)? {
        let name = &table.name;
        let columns = table.columns.join(", ");
        from.run(&format!("DECLARE all_{name} NO SCROLL CURSOR FOR SELECT {columns} FROM {name}"), &[])?;
        loop {
            let rows = from.run(&format!("FETCH {BATCH_ROWS} FROM all_{name}"), &[])?.rows;
            if rows.is_empty() {
                break;
            }
            to.begin(Access::Write)?;
            table.insert(to, "", rows)?;
            to.commit()?;
        }
    }
    copy.database.close()
}

impl Store {
    /// Fills an empty PostgreSQL store with all that a SQLite store holds, in one transaction.
    pub(in crate::store) fn fill_from(&mut self, sqlite: &mut Self) -> Result<()> {
        let from = &mut *sqlite.database;
        self.write(|tx| {
            tx.database.lock_store()?;
            for table in Table::all_in(from)? {
                if tx.row(&format!("SELECT 1 FROM {} LIMIT 1", table.name), &[])?.is_some() {
                    return Err(DbError::NotEmpty);
                }
                copy_rows(&table, from, tx.database)?;
                continue_ids(&table, from, tx.database)?;
            }
            Ok(())
        })
    }
}

/// Copies a table in batches. It pages by the primary key, since not every table has a `rowid` and an offset would take
/// quadratic time.
fn copy_rows(table: &Table, from: &mut dyn Database, to: &mut dyn Database) -> Result<(), DbError> {
    let sql = "SELECT name FROM pragma_table_info($1) WHERE pk > 0 ORDER BY pk";
    let mut key: Vec<String> = from.run(sql, &values![table.name.as_str()])?.read(Row::take)?;
    if key.is_empty() {
        key.push("rowid".into());
    }
    let slots: Vec<_> = (1..=key.len()).map(|slot| format!("${slot}")).collect();
    let columns = table.columns.join(", ");
    let key = key.join(", ");
    let slots = slots.join(", ");
    let mut last_key = Vec::new();
    loop {
        let condition = if last_key.is_empty() { String::new() } else { format!("WHERE ({key}) > ({slots})") };
        let sql = format!("SELECT {columns}, {key} FROM {} {condition} ORDER BY {key} LIMIT {BATCH_ROWS}", table.name);
        let mut rows = Vec::new();
        for row in from.run(&sql, &last_key)?.rows {
            let mut values = row.into_values();
            last_key = values.split_off(table.columns.len());
            rows.push(Row::new(values));
        }
        if rows.is_empty() {
            return Ok(());
        }
        table.insert(to, "OVERRIDING SYSTEM VALUE", rows)?;
    }
}

/// Makes new rows take ids after all that the table has had.
fn continue_ids(table: &Table, from: &mut dyn Database, to: &mut dyn Database) -> Result<(), DbError> {
    if table.columns.iter().all(|column| column != "id") {
        return Ok(());
    }
    let name = table.name.as_str();
    let sql = format!("SELECT greatest(max(id), (SELECT seq FROM sqlite_sequence WHERE name = $1)) FROM {name}");
    let last: Option<i64> = from.run(&sql, &values![name])?.one()?.take()?;
    if let Some(last) = last {
        to.run("SELECT setval(pg_get_serial_sequence($1, 'id'), $2)", &values![name, last])?;
    }
    Ok(())
}
