//! Where a binding's divergences and facts are in their indexes.
//!
//! By the binding's name, a tick would write all over each index. Its row's id follows the order of the input.

use rusqlite::types::ToSqlOutput;
use rusqlite::{OptionalExtension, Result, ToSql, Transaction};

/// The condition for the divergences of the binding that the first parameter names.
pub(super) const OF_BINDING: &str = "home = coalesce((SELECT +id FROM binding_ids WHERE binding = ?1), ?1)";

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Home<'a> {
    /// A row that was only just made, so that nothing stored belongs to it.
    NewRow(i64),
    Row(i64),
    /// The binding was pruned, and its divergences have outlived it.
    Name(&'a str),
}

impl<'a> Home<'a> {
    /// Like [`OF_BINDING`], it knows a new binding only after `BindingsTable::finish`.
    pub fn find(transaction: &Transaction<'_>, binding: &'a str) -> Result<Self> {
        let mut select = transaction.prepare_cached("SELECT id FROM binding_ids WHERE binding = ?")?;
        Ok(select.query_row([binding], |row| row.get(0)).optional()?.map_or(Self::Name(binding), Self::Row))
    }

    pub fn id(self) -> Option<i64> {
        match self {
            Self::NewRow(id) | Self::Row(id) => Some(id),
            Self::Name(_) => None,
        }
    }

    pub fn is_new(self) -> bool {
        matches!(self, Self::NewRow(_))
    }
}

impl ToSql for Home<'_> {
    fn to_sql(&self) -> Result<ToSqlOutput<'_>> {
        match self {
            Self::NewRow(id) | Self::Row(id) => id.to_sql(),
            Self::Name(binding) => binding.to_sql(),
        }
    }
}
