//! The second half of the migration to format 2: converting the tables that the first half set aside.

use compact_str::CompactString;
use foldhash::HashMap;
use rusqlite::{OptionalExtension, Result, Row, Transaction, params};
use smallvec::smallvec;

use super::agreements::{Agreement, Kinds, Sample, SampleFilter};
use super::binding_ids::KnownKeys;
use super::bindings::{BindingRow, BindingsTable};
use super::classes::ClassSums;
use super::columns::{damaged, seen, text};
use super::divergences::Target;
use super::facts::{FactsJson, FactsTable};
use super::fold::Folder;
use super::home::Home;
use super::layout::OfFacts;
use super::marks::{Marks, before};
use super::observations::{Evidence, Summary};
use super::room::BindingRoom;
use super::rows::{DivergenceRow, NewRow};
use super::trait_sets::TraitSets;
use super::{each, layout, surfaces};
use crate::assessment::{Assessment, assess, traits};
use crate::compare::difference::ValueClass;
use crate::compare::evidence::{LastOutcomes, OVERFLOW, Seen, Sighted};
use crate::compare::sightings::{Part, Parts, Sequel, Sightings};
use crate::compare::surfaces::{NewAnswer, compare};
use crate::compare::{Comparison, Direction, Lack, Origin, Outcome, RulesFingerprint, word_of};
use crate::model::facts::Facts;
use crate::model::legacy::Legacy;
use crate::model::text::hash;
use crate::model::time::Time;
use crate::model::traits::{SharedTraits, Traits};
use crate::policy::Policy;
use crate::policy::answer::Answer;

/// `policy` tells the traits of facts whose assessment was not kept, where it gives the answer that was logged.
pub(super) fn from_format_1(transaction: &Transaction<'_>, policy: &Policy) -> Result<()> {
    let mut upgrade = Upgrade {
        transaction,
        policy,
        facts: FactsTable::new(transaction)?,
        traits: TraitSets::new(transaction),
        classes: ClassSums::default(),
    };
    upgrade.identify()?;
    upgrade.bindings()?;
    upgrade.divergences()?;
    upgrade.agreements()?;
    upgrade.sightings()?;
    upgrade.classes.save(transaction)?;
    upgrade.facts.flush()?;
    transaction.execute_batch(
        "DROP TABLE v1_assessments; DROP TABLE v1_divergences; DROP TABLE v1_classes; DROP TABLE v1_class_days;
         DROP TABLE v1_sightings; DROP TABLE samples;",
    )
}

struct Upgrade<'a> {
    transaction: &'a Transaction<'a>,
    policy: &'a Policy,
    facts: FactsTable<'a>,
    traits: TraitSets<'a>,
    classes: ClassSums,
}

impl Upgrade<'_> {
    /// The first write's token depends only on the content, so that two copies of an old log still count once.
    fn identify(&self) -> Result<()> {
        let sql = "SELECT json_array(applied_on, (SELECT sum(agreed + diverged + undecided) FROM tallies), (SELECT sum(count) FROM losses),
                   (SELECT json_array(sum(count), max(last_seen)) FROM v1_classes), (SELECT json_array(count(*), count(revoked_at)) FROM rulings))
                   FROM refinery_schema_history WHERE version = 1";
        let content: String = self.transaction.query_row(sql, [], |row| row.get(0))?;
        self.transaction
            .execute("INSERT INTO writes VALUES (0, ?)", [hash(content.as_bytes()).cast_signed()])
            .map(drop)
    }

    fn bindings(&self) -> Result<()> {
        let mut unbounded = BindingRoom::default();
        unbounded.room.max_rows = u64::MAX;
        let mut bindings = BindingsTable::new(self.transaction, KnownKeys::default(), &mut unbounded)?;
        let sql = "SELECT binding, last_seen, marks, observed_at, assessment FROM v1_assessments ORDER BY id";
        each(self.transaction, sql, [], |old| {
            let (binding, last_seen, observed_at) =
                (old.get_ref(0)?.as_str()?, old.get(1)?, old.get::<_, Option<Time>>(3)?);
            let assessment = old
                .get_ref(4)?
                .as_blob_or_null()?
                .map(|mut bytes| layout::unpack_assessment(binding, &mut bytes))
                .transpose()?;
            let mut packed = Vec::new();
            let mut row = BindingRow::default();
            row.last_seen = Some(last_seen);
            row.observed_at = observed_at;
            row.marks = marks(old.get_ref(2)?.as_blob()?, last_seen)?;
            match (observed_at, &assessment) {
                (Some(at), Some(assessment)) => {
                    let unknown = Traits::unknown();
                    let of_facts = OfFacts { traits: unknown.as_stored(), folders: &[], behind: &[] };
                    let summary = Summary::pack(assessment, &of_facts, &mut packed)?;
                    bindings.assess(&mut row, at, &summary, &packed)?;
                }
                // Format 1 made up the rest of an assessment around an audit's boundary.
                (None, Some(assessment)) => row.audit(last_seen, &assessment.boundary),
                _ => {}
            }
            bindings.save(binding, &row).map(drop)
        })?;
        bindings.finish()?;
        let mut update = self.transaction.prepare("UPDATE pruned_bindings SET marks = ? WHERE hash = ?")?;
        let mut select = self.transaction.prepare("SELECT hash, last_seen, marks FROM pruned_bindings")?;
        let pruned: Vec<(i64, Time, Vec<u8>)> =
            select.query_map([], |row| row.try_into())?.collect::<Result<_>>()?;
        for (hash, last_seen, mut bytes) in pruned {
            marks(&bytes, last_seen)?.pack(last_seen, &mut bytes)?;
            update.execute((bytes, hash))?;
        }
        Ok(())
    }

    fn divergences(&mut self) -> Result<()> {
        // By the old class's id: the sightings that still have rows, and the new class of the last of those.
        let mut in_rows = HashMap::<i64, (Seen, i64)>::default();
        let sql = "SELECT binding, surface, old, new, origin, last_seen, inputs, direction, count, first_seen, last_seen, surfaces.id,
                   (SELECT id FROM v1_classes AS class WHERE surface_id = surfaces.id
                    AND (class.old, class.new) IN (VALUES (row.old, row.new), (?1, ?1)) ORDER BY class.old = ?1 LIMIT 1)
                   FROM v1_divergences AS row JOIN surfaces ON name = surface ORDER BY row.id";
        let mut inserts = NewRow::inserts(self.transaction, false);
        each(self.transaction, sql, [OVERFLOW], |old| {
            let case = OldCase::read(old)?;
            let (direction, seen) = (old.get(7)?, seen(old, 8)?);
            let (comparison, evidence) = self.evidence(&case)?;
            let class_id = self.classes.find(
                self.transaction,
                old.get(11)?,
                [&case.old, &case.new],
                evidence.class.as_ref(),
                seen.last_seen,
            )?;
            self.classes.add(class_id, seen, direction, &[]);
            if let Some(old_class) = old.get(12)? {
                in_rows.entry(old_class).and_modify(|(sum, _)| sum.merge(seen)).or_insert((seen, class_id));
            }
            let parts = comparison.map_or_else(
                || parts_of(&case.new, evidence.class.as_ref()),
                |comparison| Part::all_of(&comparison, None),
            );
            let home = Home::find(self.transaction, &case.binding)?;
            let row = NewRow {
                home,
                identity: [&case.binding, &case.surface, &case.old, &case.new],
                direction,
                origin: case.origin,
                class_id,
                sightings: &sightings(seen, parts, evidence.traits),
                reported: (seen.last_seen, 0),
            };
            let facts_id = self.facts.store(home, evidence.facts.as_ref())?;
            row.add_to(&mut inserts, &mut self.traits, Some((facts_id, None)))
        })?;
        inserts.flush()?;

        let sql = "SELECT v1_classes.id, name, old, new, direction, count, first_seen, last_seen, surface_id, EXISTS (
                       SELECT 1 FROM v1_sightings WHERE surface_id = surfaces.id AND (kind, value) = ('origin', 'record'))
                   FROM v1_classes JOIN surfaces ON surfaces.id = surface_id";
        let mut pruned = Vec::new();
        each(self.transaction, sql, [], |class| self.class(class, in_rows.get(&class.get(0)?), &mut pruned))?;
        // Nothing says whose recorded values these were, so no purge could take them. They go now.
        let mut folder = Folder::new(self.transaction);
        pruned.into_iter().try_for_each(|row| folder.add(row, true))?;
        folder.save().map(drop)
    }

    /// Keeps what a class counted beyond its rows as a pruned divergence, and moves its daily counts.
    fn class(
        &mut self,
        class: &Row<'_>,
        in_rows: Option<&(Seen, i64)>,
        pruned: &mut Vec<DivergenceRow>,
    ) -> Result<()> {
        let (surface, old, new) = (text(class, 1)?, text(class, 2)?, text(class, 3)?);
        let (direction, all): (Direction, _) = (class.get(4)?, seen(class, 5)?);
        let is_recorded = class.get::<_, bool>(9)? && old != OVERFLOW;
        let mut class_id = in_rows.map_or(0, |(_, id)| *id);
        if in_rows.is_none_or(|(seen, _)| *seen != all) {
            let values = is_recorded.then(|| ValueClass::of_shown(&old, &new, &[""; 0]));
            class_id = self.classes.find(
                self.transaction,
                class.get(8)?,
                [&old, &new],
                values.as_ref(),
                all.last_seen,
            )?;
            let rest =
                Seen { count: all.count.saturating_sub(in_rows.map_or(0, |(seen, _)| seen.count)), ..all };
            self.classes.add(class_id, rest, direction, &[]);
            let sightings = sightings(rest, parts_of(&new, values.as_ref()), Traits::unknown().into());
            let origin = if is_recorded { Origin::Record } else { Origin::Legacy };
            pruned.push(DivergenceRow {
                id: 0,
                binding: "".into(),
                surface,
                old,
                new,
                direction,
                origin,
                class_id,
                sightings,
                rows: 1,
                folded: None,
            });
        }
        let sql = "INSERT INTO class_days SELECT day, ?, count FROM v1_class_days WHERE class_id = ? ON CONFLICT DO UPDATE SET count = count + excluded.count";
        self.transaction.prepare_cached(sql)?.execute(params![class_id, class.get::<_, i64>(0)?]).map(drop)
    }

    fn agreements(&mut self) -> Result<()> {
        let filter = SampleFilter::default();
        let mut sample = Sample::load(self.transaction, &filter)?;
        let sql = "SELECT binding, name, old, new, origin, last_seen, inputs, logic, surface_id, answer
                   FROM samples JOIN surfaces ON surfaces.id = surface_id ORDER BY last_seen";
        each(self.transaction, sql, [], |row| {
            let case = OldCase::read(row)?;
            let (comparison, evidence) = self.evidence(&case)?;
            let surface = self.policy.recorded_surface(&case.surface);
            let mut comparison = comparison.unwrap_or_else(|| {
                Comparison::new(&surface, case.origin, Outcome::Agreed, "".into(), case.new.clone())
            });
            comparison.old = case.old.clone();
            comparison.logic = RulesFingerprint {
                fingerprint: u64::from_str_radix(row.get_ref(7)?.as_str()?, 16).map_err(damaged)?,
                version: None,
            };
            sample.offer(
                Target {
                    binding: &case.binding,
                    home: Home::find(self.transaction, &case.binding)?,
                    surface: &case.surface,
                    surface_id: row.get(8)?,
                },
                &Agreement {
                    at: case.at,
                    kind: Kinds::default().of(&comparison),
                    evidence: Some(evidence.into()),
                },
            );
            surfaces::sight(
                self.transaction,
                row.get(8)?,
                Sighted::OldAnswer,
                vec![(word_of(row.get(9)?, &case.old), uncounted(case.at))],
            )
        })?;
        sample.save(self.transaction, &mut self.facts, &mut self.traits)
    }

    fn sightings(&self) -> Result<()> {
        // Where the host recorded both sides, the answers that agreed were the old ones too.
        let sql = "SELECT surface_id, kind, value, last_seen, answer, NOT EXISTS (
                       SELECT 1 FROM v1_sightings WHERE surface_id = surfaces.id AND kind = 'origin' AND value NOT IN ('record', 'repository'))
                   FROM v1_sightings JOIN surfaces ON surfaces.id = surface_id";
        each(self.transaction, sql, [], |row| {
            let (id, kind, at, answer): (_, _, _, Option<Answer>) =
                (row.get(0)?, row.get(1)?, row.get(3)?, row.get(4)?);
            let value = if kind == Sighted::Answer { word_of(answer, &text(row, 2)?) } else { text(row, 2)? };
            if kind == Sighted::Answer && row.get(5)? {
                surfaces::sight(
                    self.transaction,
                    id,
                    Sighted::OldAnswer,
                    vec![(value.clone(), uncounted(at))],
                )?;
            }
            surfaces::sight(self.transaction, id, kind, vec![(value, uncounted(at))])
        })?;
        let sql = "UPDATE surfaces SET takes_legacy = true WHERE id IN (SELECT surface_id FROM v1_sightings WHERE (kind, value) = ('origin', 'legacy'))";
        self.transaction.execute(sql, []).map(drop)
    }

    /// Also returns the comparison, if the assessment behind it can be had.
    fn evidence(&self, case: &OldCase) -> Result<(Option<Comparison>, Evidence)> {
        let mut evidence = Evidence {
            facts: (case.inputs != "{}").then(|| case.inputs.as_str().into()),
            ..Evidence::default()
        };
        if case.origin == Origin::Record {
            let inputs: serde_json::Value = serde_json::from_str(&case.inputs).unwrap_or_default();
            let pointers: Vec<_> = inputs["differs"]
                .as_array()
                .into_iter()
                .flatten()
                .filter_map(|pointer| pointer.as_str())
                .collect();
            let class = ValueClass::of_shown(&case.old, &case.new, &pointers);
            let mut traits = Traits::default();
            class.add_traits(&mut traits);
            traits.doubt("version");
            return Ok((None, Evidence { traits: traits.into(), class: Some(class), ..evidence }));
        }
        let Some(facts) =
            serde_json::from_str::<Facts>(&case.inputs).ok().filter(|_| case.origin != Origin::Repository)
        else {
            return Ok((None, Evidence { traits: Traits::unknown().into(), ..evidence }));
        };
        evidence.facts = Some(FactsJson::of_binding(&case.inputs));
        let mut traits = traits::of_facts(&facts);
        let sql = "SELECT assessment FROM v1_assessments WHERE binding = ? AND observed_at = ? AND assessment NOT NULL";
        let read = |row: &Row<'_>| layout::unpack_assessment(&case.binding, &mut row.get_ref(0)?.as_blob()?);
        let stored =
            self.transaction.prepare_cached(sql)?.query_row((&*case.binding, case.at), read).optional()?;
        let is_stored = stored.is_some();
        let assessment: Assessment = stored.unwrap_or_else(|| assess(&facts, self.policy, case.at));

        let mut surface = self.policy.recorded_surface(&case.surface);
        let sql = "SELECT answer FROM surfaces WHERE name = ?";
        surface.answer =
            self.transaction.prepare_cached(sql)?.query_row([&*case.surface], |row| row.get(0))?;
        let new = surface.answer.and_then(|answer| NewAnswer::of(&assessment, answer));
        let comparison = Some(compare(&surface, case.origin, &Legacy::new(&case.old), new))
            .filter(|again| again.new == case.new);
        if comparison.is_some() {
            traits::add_answers(&mut traits, &assessment);
        }
        if comparison.is_none() || !is_stored {
            traits.doubt("*");
        }
        Ok((comparison, Evidence { traits: traits.into(), ..evidence }))
    }
}

/// A divergence or a sampled agreement.
struct OldCase {
    binding: CompactString,
    surface: CompactString,
    old: CompactString,
    new: CompactString,
    origin: Origin,
    at: Time,
    inputs: String,
}

impl OldCase {
    fn read(row: &Row<'_>) -> Result<Self> {
        let (binding, surface, old, new) = (text(row, 0)?, text(row, 1)?, text(row, 2)?, text(row, 3)?);
        Ok(Self { binding, surface, old, new, origin: row.get(4)?, at: row.get(5)?, inputs: row.get(6)? })
    }
}

/// Format 1 did not note what followed a sighting, so none counts as brief.
fn sightings(seen: Seen, parts: Parts, traits: SharedTraits) -> Sightings {
    Sightings {
        seen,
        reported_at: seen.last_seen,
        write: 0,
        sequel: Sequel::Diverged,
        parts,
        traits: smallvec![traits],
    }
}

/// Where only the logged answer or values are left to go by.
fn parts_of(new: &str, values: Option<&ValueClass>) -> Parts {
    match (values, new.split_once(':')) {
        (Some(class), _) => Part::of_values(class),
        (None, Some((_, reason))) => smallvec![Part::Reason(reason.into())],
        (None, None) => smallvec![Part::Rest],
    }
}

/// Format 1 had a surface's id, and how long before `last_seen` it agreed, diverged and was undecided.
fn marks(mut bytes: &[u8], last_seen: Time) -> Result<Marks> {
    let mut marks = Marks::default();
    while !bytes.is_empty() {
        let ((surface, ages), rest): ((i64, [Option<u64>; 3]), _) =
            postcard::take_from_bytes(bytes).map_err(damaged)?;
        let [agreed, diverged, undecided] = ages.map(|age| age.map(|age| before(last_seen, age)));
        let outcomes = LastOutcomes {
            agreed: agreed.map(|at| (at, 0)),
            diverged,
            undecided: undecided.map(|at| (at, Lack::NewAnswer)),
            first_undecided: undecided,
        };
        marks.0.push((surface, outcomes));
        bytes = rest;
    }
    Ok(marks)
}

/// Format 1 did not say how often something was sighted.
fn uncounted(at: Time) -> Seen {
    Seen { count: 0, ..Seen::once(at) }
}
