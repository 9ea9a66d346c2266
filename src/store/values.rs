//! The parameters of a statement that runs many times. Most are as they were the last time, and stay bound.

use rusqlite::types::{ToSqlOutput, ValueRef};
use rusqlite::{Result, Statement, ToSql};

#[derive(Default)]
pub(super) struct Values {
    slots: Vec<Slot>,
    filled: usize,
}

#[derive(Default)]
struct Slot {
    kind: Kind,
    /// Of a text or a blob.
    bytes: Vec<u8>,
    is_bound: bool,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Kind {
    #[default]
    Null,
    Integer(i64),
    Real(f64),
    Text,
    Blob,
}

/// Binds each value, or returns the error.
macro_rules! bind {
    ($values:expr; $($value:expr),+) => {{
        let values: &mut $crate::store::values::Values = $values;
        $(values.bind($value)?;)+
    }};
}

pub(super) use bind;

impl Values {
    /// How many were given since the statement last ran.
    pub fn len(&self) -> usize {
        self.filled
    }

    /// Gives the next parameter.
    #[inline]
    pub fn bind(&mut self, value: impl ToSql) -> Result<()> {
        match &value.to_sql()? {
            ToSqlOutput::Borrowed(value) => self.set(*value),
            ToSqlOutput::Owned(value) => self.set(value.into()),
            _ => return Err(rusqlite::Error::InvalidQuery),
        }
        Ok(())
    }

    #[inline]
    fn set(&mut self, value: ValueRef<'_>) {
        if self.filled == self.slots.len() {
            self.slots.push(Slot::default());
        }
        let slot = &mut self.slots[self.filled];
        self.filled += 1;
        let (kind, bytes) = match value {
            ValueRef::Null => (Kind::Null, None),
            ValueRef::Integer(number) => (Kind::Integer(number), None),
            ValueRef::Real(number) => (Kind::Real(number), None),
            ValueRef::Text(bytes) => (Kind::Text, Some(bytes)),
            ValueRef::Blob(bytes) => (Kind::Blob, Some(bytes)),
        };
        slot.is_bound &= std::mem::replace(&mut slot.kind, kind) == kind;
        if let Some(bytes) = bytes.filter(|bytes| slot.bytes != *bytes) {
            bytes.clone_into(&mut slot.bytes);
            slot.is_bound = false;
        }
    }

    /// It must be the same statement each time, and nothing else may bind to it.
    pub fn execute(&mut self, statement: &mut Statement<'_>) -> Result<()> {
        let filled = &mut self.slots[..std::mem::take(&mut self.filled)];
        for (slot, number) in filled.iter_mut().zip(1..).filter(|(slot, _)| !slot.is_bound) {
            statement.raw_bind_parameter::<usize, _>(number, &*slot)?;
            slot.is_bound = true;
        }
        statement.raw_execute().map(drop)
    }

    /// Runs another statement, with fewer parameters, until all are used.
    pub fn execute_each(&mut self, statement: &mut Statement<'_>) -> Result<()> {
        let mut rows = self.slots[..std::mem::take(&mut self.filled)].chunks(statement.parameter_count());
        rows.try_for_each(|row| statement.execute(rusqlite::params_from_iter(row)).map(drop))
    }
}

impl ToSql for Slot {
    #[inline]
    fn to_sql(&self) -> Result<ToSqlOutput<'_>> {
        Ok(ToSqlOutput::Borrowed(match self.kind {
            Kind::Null => ValueRef::Null,
            Kind::Integer(number) => ValueRef::Integer(number),
            Kind::Real(number) => ValueRef::Real(number),
            Kind::Text => ValueRef::Text(&self.bytes),
            Kind::Blob => ValueRef::Blob(&self.bytes),
        }))
    }
}
