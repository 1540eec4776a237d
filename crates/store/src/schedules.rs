//! The runs that the console starts by the clock.

use jiff::Timestamp;
use railcheck_model::Schedule;
use rusqlite::{Row, params};

use crate::nodes::{text, time};
use crate::{History, StoreError};

impl History {
    /// The next to start is first.
    pub fn schedules(&self) -> Result<Vec<Schedule>, StoreError> {
        let sql = "SELECT id, kind, fields, at, days, next_ms, last_run, last_problem FROM schedules ORDER BY next_ms";
        let read = |row: &Row| -> Result<Schedule, StoreError> {
            Ok(Schedule {
                id: row.get(0)?,
                kind: row.get(1)?,
                fields: serde_json::from_str(text(row, 2)?)?,
                at: row.get(3)?,
                days: row.get(4)?,
                next: time(row, 5)?,
                last_run: row.get(6)?,
                last_problem: row.get(7)?,
            })
        };
        self.connection.prepare(sql)?.query_and_then([], read)?.collect()
    }

    /// Returns its id, or that of one just like it that is there already.
    pub fn add_schedule(&self, schedule: &Schedule) -> Result<String, StoreError> {
        let Schedule { id, kind, fields, at, days, next, .. } = schedule;
        Ok(self.connection.query_row(
            "INSERT INTO schedules (id, kind, fields, at, days, next_ms) VALUES (?, ?, ?, ?, ?, ?)
             ON CONFLICT (kind, fields, at, days) DO UPDATE SET id = id RETURNING id",
            params![id, kind, serde_json::to_string(fields)?, at, days, next.as_millisecond()],
            |row| row.get(0),
        )?)
    }

    /// False if there is none.
    pub fn delete_schedule(&self, id: &str) -> Result<bool, StoreError> {
        Ok(self.connection.execute("DELETE FROM schedules WHERE id = ?", [id])? > 0)
    }

    /// Moves it on to its next time. Of several consoles on one history, only one gets true.
    pub fn claim_schedule(&self, schedule: &Schedule, next: Timestamp) -> Result<bool, StoreError> {
        let values = params![next.as_millisecond(), schedule.id, schedule.next.as_millisecond()];
        Ok(self.connection.execute("UPDATE schedules SET next_ms = ? WHERE id = ? AND next_ms = ?", values)? > 0)
    }

    /// The run that it started, or why it started none.
    pub fn note_scheduled(&self, id: &str, outcome: &Result<String, String>) -> Result<(), StoreError> {
        let sql = "UPDATE schedules SET last_run = ifnull(?, last_run), last_problem = ? WHERE id = ?";
        self.connection.execute(sql, params![outcome.as_ref().ok(), outcome.as_ref().err(), id])?;
        Ok(())
    }
}
