//! The stored form of an assessment: a version byte, then MessagePack arrays with their fields in the order below.
//! [`OfFacts`] follows.
//!
//! Logs in the field depend on that order. A new field goes last, after the `;`, and reads as its default in older rows.

use compact_str::CompactString;
use rusqlite::Result;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::columns::damaged;
use crate::assessment::Assessment;
use crate::assessment::boundary::{Boundary, Breach};
use crate::assessment::gate::{DroppedReview, ExcusedCheck, Gate, PullGate};
use crate::assessment::liveness::Liveness;
use crate::assessment::worker::Worker;
use crate::model::text::Key;
use crate::model::traits::Traits;

const VERSION: u8 = 2;
/// Format 1 had no version byte. It began with an array of five, whose first item was the binding's id.
const FIRST_FORMAT: u8 = 0x95;

trait Layout: Sized {
    fn write(&self, bytes: &mut Vec<u8>) -> Result<()>;
    fn read(bytes: &mut &[u8]) -> Result<Self>;
}

/// A field in brackets is a list of structs that have a layout of their own.
macro_rules! layout {
    ($name:ident { $($field:tt),+ $(; $($later:tt),+)? }) => {
        impl Layout for $name {
            fn write(&self, bytes: &mut Vec<u8>) -> Result<()> {
                write_length([$(stringify!($field)),+ $($(, stringify!($later))+)?].len(), bytes)?;
                $(layout!(@write self bytes $field);)+
                $($(layout!(@write self bytes $later);)+)?
                Ok(())
            }

            fn read(bytes: &mut &[u8]) -> Result<Self> {
                let mut left = 0..read_length(bytes)?;
                $(let layout!(@name $field) = { left.next(); layout!(@read bytes $field) };)+
                $($(let layout!(@name $later) = if left.next().is_some() { layout!(@read bytes $later) } else { Default::default() };)+)?
                Ok(layout!(@build [] $($field)+ $($($later)+)?))
            }
        }
    };
    (@name [$field:ident]) => { $field };
    (@name $field:ident) => { $field };
    (@write $self:ident $bytes:ident [$field:ident]) => { write_list(&$self.$field, $bytes)? };
    (@write $self:ident $bytes:ident $field:ident) => { write_plain(&$self.$field, $bytes)? };
    (@read $bytes:ident [$field:ident]) => { read_list($bytes)? };
    (@read $bytes:ident $field:ident) => { read_plain($bytes)? };
    (@build [$($done:ident)*]) => { Self { $($done),* } };
    (@build [$($done:ident)*] [$field:ident] $($rest:tt)*) => { layout!(@build [$($done)* $field] $($rest)*) };
    (@build [$($done:ident)*] $field:ident $($rest:tt)*) => { layout!(@build [$($done)* $field] $($rest)*) };
}

layout! { Gate { state, decision, ready, [pulls] } }
layout! { PullGate {
    number, state, missing, decision, owner_review, owner_review_because, approvals, stale_approvals, failed_checks,
    pending_checks; [excused_checks], [dropped_reviews], approved_by, unmet_rules, unknown_rules, missing_code_owners,
    decision_unknown
} }
layout! { ExcusedCheck { name, because } }
layout! { DroppedReview { reviewer, approves, because } }
layout! { Worker { state, id } }
layout! { Liveness { state, wake_sources, stuck } }
layout! { Boundary { state, touched, build_outputs, [breaches], unknown_because } }
layout! { Breach { path, cause, message; change } }

/// What is stored with an assessment.
#[derive(Serialize)]
pub(super) struct OfFacts<'a> {
    /// Without the values of `path`, which take less room as their [`crate::model::traits::folders`].
    pub traits: &'a str,
    pub folders: &'a [&'a str],
    pub behind: &'a [Key],
}

pub(super) fn pack(assessment: &Assessment, of_facts: &OfFacts<'_>, bytes: &mut Vec<u8>) -> Result<()> {
    let Assessment { binding: _, gate, worker, liveness, boundary } = assessment;
    bytes.push(VERSION);
    gate.write(bytes)?;
    worker.write(bytes)?;
    liveness.write(bytes)?;
    boundary.write(bytes)?;
    write_plain(of_facts, bytes)
}

pub(super) fn unpack(binding: &str, mut bytes: &[u8]) -> Result<(Assessment, Traits, Vec<CompactString>)> {
    let assessment = unpack_assessment(binding, &mut bytes)?;
    let (traits, folders, behind): (_, Vec<_>, _) = rmp_serde::from_slice(bytes).map_err(damaged)?;
    let mut traits = Traits::from_stored(traits);
    traits.add_paths(folders);
    Ok((assessment, traits, behind))
}

/// It is all that format 1 had.
pub(super) fn unpack_assessment(binding: &str, bytes: &mut &[u8]) -> Result<Assessment> {
    if read_version(bytes)? == FIRST_FORMAT {
        read_plain::<String>(bytes)?;
    }
    Ok(Assessment {
        binding: binding.to_owned(),
        gate: Layout::read(bytes)?,
        worker: Layout::read(bytes)?,
        liveness: Layout::read(bytes)?,
        boundary: Layout::read(bytes)?,
    })
}

pub(super) fn pack_boundary(boundary: &Boundary) -> Result<Vec<u8>> {
    let mut bytes = vec![VERSION];
    boundary.write(&mut bytes).map(|()| bytes)
}

pub(super) fn unpack_boundary(mut bytes: &[u8]) -> Result<Boundary> {
    read_version(&mut bytes)?;
    Layout::read(&mut bytes)
}

fn read_version(bytes: &mut &[u8]) -> Result<u8> {
    let version =
        bytes.split_off_first().copied().filter(|version| [VERSION, FIRST_FORMAT].contains(version));
    version.ok_or_else(|| damaged(std::io::Error::other("an assessment is stored in an unknown form")))
}

#[inline]
fn write_plain(value: &impl Serialize, bytes: &mut Vec<u8>) -> Result<()> {
    rmp_serde::encode::write(bytes, value).map_err(damaged)
}

fn read_plain<T: DeserializeOwned>(bytes: &mut &[u8]) -> Result<T> {
    rmp_serde::from_read(bytes).map_err(damaged)
}

#[inline]
fn write_length(length: usize, bytes: &mut Vec<u8>) -> Result<()> {
    rmp::encode::write_array_len(bytes, length as u32).map(drop).map_err(damaged)
}

fn read_length(bytes: &mut &[u8]) -> Result<u32> {
    rmp::decode::read_array_len(bytes).map_err(damaged)
}

fn write_list(items: &[impl Layout], bytes: &mut Vec<u8>) -> Result<()> {
    write_length(items.len(), bytes)?;
    items.iter().try_for_each(|item| item.write(bytes))
}

fn read_list<T: Layout>(bytes: &mut &[u8]) -> Result<Vec<T>> {
    (0..read_length(bytes)?).map(|_| T::read(bytes)).collect()
}
