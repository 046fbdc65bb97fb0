//! One connection, used synchronously and with a deadline on everything.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::{BoxFuture, join, join_all};
use futures_util::{FutureExt, TryStreamExt};
use tokio::runtime::Runtime;
use tokio::task::JoinHandle;
use tokio_postgres::types::{BorrowToSql, ToSql};
use tokio_postgres::{Client, Error, SimpleQueryMessage, Statement};

use super::connect::{configure_session, connect};
use super::pooler::own_backend;
use super::types::read_row;
use crate::store::db::error::{DbError, Result};
use crate::store::db::postgres_address::Address;
use crate::store::db::sql::StatementResult;
use crate::store::db::value::Value;

const ROWS_PER_STATEMENT: usize = 10_000;

/// Makes the planner use indexes. Every statement is written for one, and a queue's statistics are always out of date.
const PLANNER_SETTINGS: &str = "SET plan_cache_mode = force_generic_plan; SET jit = off; SET enable_seqscan = off;
     SET enable_bitmapscan = off; SET enable_hashjoin = off; SET enable_mergejoin = off;
     SET max_parallel_workers_per_gather = 0";
/// Turns synchronous commits on, whatever the server's default. Leases must be on disk before they are acted on.
const SAFETY_SETTINGS: &str =
    "SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'";

pub struct Session {
    /// The time allowed for each statement.
    pub deadline: Duration,
    /// The server process that serves it.
    pub backend: i64,
    client: Option<Arc<Client>>,
    /// The statements that have been sent without waiting. The next wait takes their answers.
    unanswered: Vec<BoxFuture<'static, Result<StatementResult, Error>>>,
    statements: HashMap<String, Statement>,
    /// The task that drives the connection. It runs only inside `block_on`, so a statement costs no switch of threads.
    driver: JoinHandle<Result<(), Error>>,
    runtime: Runtime,
}

impl Session {
    pub fn open(address: &Address) -> Result<Self, DbError> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let (client, connection) = runtime.block_on(connect(address))?;
        if !matches!(connection.parameter("server_encoding"), Some("UTF8" | "SQL_ASCII")) {
            return Err(DbError::Refused(
                "its encoding cannot hold all text; use a database with ENCODING 'UTF8'".into(),
            ));
        }
        let mut session = Self {
            deadline: Duration::from_secs(10),
            backend: 0,
            client: Some(Arc::new(client)),
            unanswered: Vec::new(),
            statements: HashMap::new(),
            driver: runtime.spawn(connection),
            runtime,
        };
        session.backend = session.wait(async |client| own_backend(client, address).await)?;
        session.wait(configure_session)?;
        session.script(&format!("SET search_path = \"{}\"; {PLANNER_SETTINGS}; {SAFETY_SETTINGS}", address.schema))?;
        Ok(session)
    }

    /// Runs statements without parameters, and gives the last value selected if that is a number.
    pub fn script(&mut self, sql: &str) -> Result<Option<i64>, DbError> {
        let messages = self.wait(async |client| client.simple_query(sql).await)?;
        let last = messages
            .iter()
            .rev()
            .find_map(|message| if let SimpleQueryMessage::Row(row) = message { Some(row) } else { None });
        Ok(last.and_then(|row| row.get(0)?.parse().ok()))
    }

    /// Sends a statement for every row before it waits for the first answer.
    pub fn pipeline(&mut self, sql: &str, rows: &[&[Value<'_>]]) -> Result<Vec<StatementResult>, DbError> {
        let statement = self.prepare(sql)?;
        self.wait(async |client| {
            // All are awaited, so that the error given is the first and not one of those that it causes.
            join_all(rows.iter().map(|row| execute(client, &statement, row.iter())))
                .await
                .into_iter()
                .collect::<Result<_, Error>>()
        })
    }

    /// Runs a statement whose parameters are arrays, one for each column.
    pub fn by_columns(&mut self, sql: &str, rows: &[&[Value<'_>]]) -> Result<StatementResult, DbError> {
        let statement = self.prepare(sql)?;
        let mut total = StatementResult::default();
        for rows in rows.chunks(ROWS_PER_STATEMENT) {
            let column = |index| rows.iter().map(|row| row.get(index)).collect::<Vec<_>>();
            total.extend(
                self.wait(async |client| execute(client, &statement, (0..statement.params().len()).map(column)).await)?,
            );
        }
        Ok(total)
    }

    /// Like [`Self::pipeline`], but leaves the answers to the next wait.
    pub fn send_each(&mut self, sql: &str, rows: &[&[Value<'_>]]) -> Result<(), DbError> {
        let statement = self.prepare(sql)?;
        for row in rows {
            self.send(&statement, row.iter().map(Value::to_static).collect())?;
        }
        Ok(())
    }

    /// Like [`Self::by_columns`], but leaves the answer to the next wait.
    pub fn send_by_columns(&mut self, sql: &str, rows: &[&[Value<'_>]]) -> Result<(), DbError> {
        // Each part of a large write gets a deadline of its own.
        if rows.len() > ROWS_PER_STATEMENT {
            return self.by_columns(sql, rows).map(drop);
        }
        let statement = self.prepare(sql)?;
        let column = |index| rows.iter().map(|row| row.get(index).map(Value::to_static)).collect::<Vec<_>>();
        self.send(&statement, (0..statement.params().len()).map(column).collect())
    }

    fn send<P: ToSql + Send + Sync + 'static>(
        &mut self,
        statement: &Statement,
        parameters: Vec<P>,
    ) -> Result<(), DbError> {
        let client = self.client()?;
        let statement = statement.clone();
        let mut answer = async move { execute(&client, &statement, parameters.into_iter()).await }.boxed();
        // The first poll puts the statement in the connection's queue, and so fixes its place in the order.
        match answer.as_mut().now_or_never() {
            Some(result) => drop(result?),
            None => self.unanswered.push(answer),
        }
        Ok(())
    }

    fn client(&self) -> Result<Arc<Client>, DbError> {
        self.client.clone().ok_or_else(|| DbError::Away("the connection is closed".into()))
    }

    fn prepare(&mut self, sql: &str) -> Result<Statement, DbError> {
        if let Some(statement) = self.statements.get(sql) {
            return Ok(statement.clone());
        }
        let with_locks = sql.replace("/*!", "").replace("*/", "");
        let statement = self.wait(async |client| client.prepare(&with_locks).await)?;
        self.statements.insert(sql.into(), statement.clone());
        Ok(statement)
    }

    /// Waits for `work`, and for all that was sent before it.
    fn wait<T, E: Into<DbError>>(&mut self, work: impl AsyncFnOnce(&Client) -> Result<T, E>) -> Result<T, DbError> {
        let client = self.client()?;
        let all = join(join_all(self.unanswered.drain(..)), work(&client));
        let answers = self.runtime.block_on(async { tokio::time::timeout(self.deadline, all).await });
        let (earlier, result) = answers.map_err(|_| DbError::Away("it has stopped answering".into()))?;
        // These come first. After an error the server answers `COMMIT` by rolling back, and does not call that a
        // failure.
        for answer in earlier {
            answer?;
        }
        result.map_err(Into::into)
    }
}

async fn execute(
    client: &Client,
    statement: &Statement,
    parameters: impl ExactSizeIterator<Item = impl BorrowToSql>,
) -> Result<StatementResult, Error> {
    let mut stream = std::pin::pin!(client.query_raw(statement, parameters).await?);
    let mut rows = Vec::new();
    while let Some(row) = stream.try_next().await? {
        rows.push(read_row(&row)?);
    }
    Ok(StatementResult { rows, changed: stream.rows_affected().unwrap_or(0) })
}

impl Drop for Session {
    /// Closes the connection properly, or the server would log each close as a fault.
    fn drop(&mut self) {
        self.unanswered.clear();
        self.client = None;
        let _ =
            self.runtime.block_on(async { tokio::time::timeout(Duration::from_millis(100), &mut self.driver).await });
    }
}
