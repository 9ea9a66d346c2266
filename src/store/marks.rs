//! A binding's last outcomes on every surface, packed into one column.
//!
//! A row per binding and surface would cost a tick three to four times as much.

use rusqlite::Result;
use smallvec::SmallVec;

use super::columns::damaged;
use crate::compare::Lack;
use crate::compare::evidence::LastOutcomes;
use crate::model::time::Time;

/// By the surface's id. A surface is there twice if a writer found outcomes that were dated in its future,
/// and left them alone. Its later entry is the current one.
#[derive(Default)]
pub(super) struct Marks(pub SmallVec<[(i64, LastOutcomes); 4]>);

/// The column is a run of these in postcard's stable format. Times are microseconds before the row's `last_seen`.
type Packed = (i64, Option<(u64, u16)>, Option<u64>, Option<(u64, u8, u64)>);

/// Of a packed entry.
const USUAL_BYTES: usize = 5;

impl Marks {
    pub fn unpack(mut bytes: &[u8], last_seen: Time) -> Result<Self> {
        let time = |age| before(last_seen, age);
        let mut marks = Self(SmallVec::with_capacity(bytes.len() / USUAL_BYTES));
        while !bytes.is_empty() {
            let ((surface, agreed, diverged, undecided), rest): (Packed, _) =
                postcard::take_from_bytes(bytes).map_err(damaged)?;
            let lack = |place: u8| Lack::ALL.get(usize::from(place)).copied().unwrap_or(Lack::NewAnswer);
            let outcomes = LastOutcomes {
                agreed: agreed.map(|(age, old_answer)| (time(age), old_answer)),
                diverged: diverged.map(time),
                undecided: undecided.map(|(age, place, _)| (time(age), lack(place))),
                first_undecided: undecided.map(|(_, _, age)| time(age)),
            };
            marks.0.push((surface, outcomes));
            bytes = rest;
        }
        Ok(marks)
    }

    pub fn pack(&self, last_seen: Time, bytes: &mut Vec<u8>) -> Result<()> {
        let age = |time: Time| last_seen.micros().abs_diff(time.micros());
        bytes.clear();
        for (surface, outcomes) in &self.0 {
            let undecided = outcomes.undecided.zip(outcomes.first_undecided);
            let packed: Packed = (
                *surface,
                outcomes.agreed.map(|(at, old_answer)| (age(at), old_answer)),
                outcomes.diverged.map(age),
                undecided.map(|((at, lack), first)| (age(at), lack as u8, age(first))),
            );
            postcard::to_io(&packed, &mut *bytes).map_err(damaged)?;
        }
        Ok(())
    }

    /// The surface's current outcomes. Those that are dated after `horizon` are set aside first.
    pub fn current(&mut self, surface: i64, horizon: Time) -> &mut LastOutcomes {
        let is_ahead = |outcomes: &LastOutcomes| outcomes.latest() > Some(horizon);
        let mut places =
            self.0.iter().enumerate().filter(|(_, mark)| mark.0 == surface).map(|(place, _)| place);
        let place = match (places.next(), places.next()) {
            (Some(only), None) if !is_ahead(&self.0[only].1) => only,
            (Some(_), Some(later)) if !is_ahead(&self.0[later].1) => later,
            (earlier, later) => {
                if let Some((earlier, later)) = earlier.zip(later) {
                    let (_, outcomes) = self.0.remove(later);
                    self.0[earlier].1.merge(outcomes);
                }
                self.0.push((surface, LastOutcomes::default()));
                self.0.len() - 1
            }
        };
        &mut self.0[place].1
    }

    /// Each entry, with whether it is its surface's current one.
    pub fn entries(&self) -> impl Iterator<Item = (i64, LastOutcomes, bool)> {
        let is_current = |place: usize, surface| self.0[place + 1..].iter().all(|later| later.0 != surface);
        self.0
            .iter()
            .enumerate()
            .map(move |(place, (surface, outcomes))| (*surface, *outcomes, is_current(place, *surface)))
    }
}

pub(super) fn before(last_seen: Time, age: u64) -> Time {
    Time::from_micros(last_seen.micros().saturating_sub_unsigned(age))
}
