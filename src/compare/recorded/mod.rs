//! Judging a comparison whose two sides both came from the host.

mod row_values;
#[cfg(test)]
mod tests;

use std::borrow::Cow;
use std::collections::BTreeMap;

use compact_str::{CompactString, format_compact};
use serde_json::value::{RawValue, to_raw_value};

use self::row_values::{RowValues, StoredValues};
use super::difference::{Difference, Side, ValueClass};
use super::value::{AnyText, Noise, SHOWN, Value, concrete, differences, general};
use super::{Comparison, Direction, Origin, Outcome};
use crate::model::record::{AnyJson, Record};
use crate::model::text::{Key, cut};
use crate::model::traits::Traits;
use crate::policy::Policy;
use crate::policy::surface::{Surface, check_name};

/// Larger `inputs` are left out, and the divergence is still logged.
const MAX_INPUTS: usize = 8 << 10;
/// A row lists this many places, and beyond them the first of each other difference.
const MAX_PLACES: usize = 20;

pub(crate) struct Recorder {
    policy: Policy,
    /// For each of the policy's surfaces.
    noises: Vec<Noise>,
    /// Stands for every surface that the policy does not have.
    plain: (Surface, Noise),
}

pub(crate) struct JudgedRecord {
    /// Its `old` and `new` are the shown values. Of an agreement, `old` may be empty.
    pub comparison: Comparison,
    /// Only for a divergence.
    pub class: Option<ValueClass>,
    pub traits: Traits,
    /// A JSON object, for a divergence and for an agreement that took `unordered` or `tolerance`.
    pub values: Option<Box<str>>,
    /// Only for a divergence.
    pub inputs: Option<Box<str>>,
    /// The general pointers at which the old code differed from itself.
    pub noisy: Vec<CompactString>,
}

impl Recorder {
    pub fn new(policy: Policy) -> Self {
        let noises = policy.surfaces.iter().map(|surface| Noise::new(&surface.rules)).collect();
        let plain = policy.recorded_surface("");
        let noise = Noise::new(&plain.rules);
        Self { policy, noises, plain: (plain, noise) }
    }

    /// `None` on a retired surface. An error starts with the field at fault.
    pub fn judge(&self, record: &Record) -> Result<Option<JudgedRecord>, String> {
        let name = &record.surface.0;
        let (surface, noise) = self.rules_of(name);
        if surface.rules.retired {
            return Ok(None);
        }
        let mut judged = compare(surface, noise, record)?;
        if surface.name.is_empty() {
            check_name(name).map_err(|why| format!("surface: {why}"))?;
            judged.comparison.surface.clone_from(name);
        }
        if let Some(Key(version)) = &record.version {
            judged.comparison.logic.version = Some(version.clone());
            judged.traits.add("version", version);
        }
        record.tags.add_to(&mut judged.traits);
        if let Some(class) = &judged.class {
            class.add_traits(&mut judged.traits);
        }
        Ok(Some(judged))
    }

    /// What this policy makes of a row's stored `values`. `None` if they are not whole enough to tell.
    pub fn judge_again(&self, surface: &str, values: &str) -> Option<(Outcome, Option<ValueClass>)> {
        let StoredValues { old, new, old_error, new_error, ignored } = serde_json::from_str(values).ok()?;
        let (surface, noise) = self.rules_of(surface);
        let judged =
            compare(surface, noise, &Record { old, new, old_error, new_error, ..Record::default() }).ok()?;
        // What was ignored is gone, and may have differed.
        let lacks_nothing = ignored.iter().all(|pointer| surface.rules.ignore.contains(pointer));
        (lacks_nothing || judged.class.is_some()).then_some((judged.comparison.outcome, judged.class))
    }

    fn rules_of(&self, name: &str) -> (&Surface, &Noise) {
        match self.policy.place_of(name) {
            Some(place) => (&self.policy.surfaces[place], &self.noises[place]),
            None => (&self.plain.0, &self.plain.1),
        }
    }
}

fn compare(surface: &Surface, noise: &Noise, record: &Record) -> Result<JudgedRecord, String> {
    let (noise, noisy) = with_noise_of_line(noise, record)?;
    let new = side(&noise, "new", &record.new, &record.new_error)?;
    let mut judged = JudgedRecord {
        comparison: Comparison::new(surface, Origin::Record, Outcome::Agreed, "".into(), shown(&new)),
        class: None,
        traits: Traits::default(),
        values: None,
        inputs: None,
        noisy,
    };
    let is_unknown = new.is_ok() && surface.answer.is_some() && judged.comparison.new == "unknown";
    // Most pairs are the same to the letter, and then the old value need not be read.
    if !record.is_same_to_the_letter() {
        let old = side(&noise, "old", &record.old, &record.old_error)?;
        tell_apart(surface, &noise, record, [old, new], &mut judged)?;
    } else if !judged.noisy.is_empty() && !new.is_ok_and(|new| new.has_content()) {
        judged.comparison.outcome = Outcome::Undecided;
    }

    // Noise is no excuse for failing where the old code never did.
    let fails_alone =
        record.new_error.is_some() && record.old_error.is_none() && record.old_again_error.is_none();
    if (noise.ignores_everything() && !fails_alone) || (is_unknown && record.old_error.is_none()) {
        judged.comparison.outcome = Outcome::Undecided;
        judged = JudgedRecord { class: None, values: None, inputs: None, ..judged };
    }
    Ok(judged)
}

/// The surface's noise, and that which `old_again` shows, with its pointers.
fn with_noise_of_line<'a>(
    noise: &'a Noise,
    record: &Record,
) -> Result<(Cow<'a, Noise>, Vec<CompactString>), String> {
    if !record.old_ran_again()
        || (record.old_again == record.old && record.old_again_error == record.old_error)
    {
        return Ok((Cow::Borrowed(noise), Vec::new()));
    }
    let as_value = |side: Side| side.unwrap_or_else(|kind| Value::Text(shown(&Err(kind))));
    let old = as_value(side(noise, "old", &record.old, &record.old_error)?);
    let again = as_value(side(noise, "old_again", &record.old_again, &record.old_again_error)?);
    let mut noise = noise.clone();
    let noisy = noise.learn(&old, &again);
    Ok((Cow::Owned(noise), noisy))
}

/// Fills in the outcome of two sides that are not written alike, and what its row keeps.
fn tell_apart(
    surface: &Surface,
    noise: &Noise,
    record: &Record,
    [old, new]: [Side; 2],
    judged: &mut JudgedRecord,
) -> Result<(), String> {
    let comparison = &mut judged.comparison;
    let mut class = ValueClass::default();
    let mut values = RowValues::default();
    let mut pointers = Vec::new();
    comparison.outcome = match (&old, &new) {
        (Ok(old), Ok(new)) => {
            differences(old, new, noise.tolerance, &mut |place| {
                let is_first = class.add(Difference { pointer: general(place.path), change: place.change });
                if is_first || pointers.len() < MAX_PLACES {
                    values.add_place(&place);
                }
                if pointers.len() < MAX_PLACES {
                    pointers.push(cut(&concrete(place.path), SHOWN));
                }
            });
            if !pointers.is_empty() {
                Outcome::Diverged(Direction::of(
                    surface.answer,
                    &super::word_of(surface.answer, &comparison.new),
                ))
            } else if judged.noisy.is_empty() || old.has_content() {
                Outcome::Agreed
            } else {
                Outcome::Undecided
            }
        }
        (Err(old), Err(new)) if old == new && surface.rules.errors.contains(old) => Outcome::Agreed,
        // Two other failures are no agreement: they show nothing about the new code.
        _ => Outcome::Diverged(Direction::Error),
    };

    let has_diverged = matches!(comparison.outcome, Outcome::Diverged(_));
    if has_diverged {
        comparison.old = shown(&old);
        if comparison.old == comparison.new && !pointers.is_empty() {
            // Such as 1 and "1": shown bare, the string would look like the other side.
            let text =
                if matches!(new, Ok(Value::Text(_))) { &mut comparison.new } else { &mut comparison.old };
            *text = format_compact!("\"{text}\"");
        }
        let named = ValueClass::between(&old, &new, [&comparison.old, &comparison.new]);
        judged.class = Some(ValueClass { old: named.old, new: named.new, ..class });
        judged.inputs = inputs(&record.inputs, &pointers).map_err(|error| format!("inputs: {error}"))?;
    }
    let in_order = |side: Side, json: &AnyJson| {
        side.map(|value| json.text().and_then(|json| noise.read_in_order(json)).unwrap_or(value))
    };
    let old = in_order(old, &record.old);
    let new = in_order(new, &record.new);
    if has_diverged || (comparison.outcome == Outcome::Agreed && old != new) {
        judged.values = Some(values.finish(&old, &new, &surface.rules.ignore, record.old_ran_again()));
    }
    Ok(())
}

fn side(noise: &Noise, field: &str, json: &AnyJson, error: &Option<Key>) -> Result<Side, String> {
    match (error, json.text()) {
        (Some(kind), _) => Ok(Err(kind.clone())),
        (None, Some(json)) => {
            noise.read(json).map(Ok).map_err(|error| format!("{field}: {error} of its value"))
        }
        (None, None) => {
            Err(format!("{field}: is missing; give it, as null if need be, or give `{field}_error`"))
        }
    }
}

fn shown(side: &Side) -> CompactString {
    side.as_ref().map_or_else(|kind| format_compact!("error:{}", kind.0), Value::shown)
}

/// The host's inputs as an object, with the pointers that differ under `differs`.
fn inputs(given: &AnyJson, differences: &[CompactString]) -> serde_json::Result<Option<Box<str>>> {
    let whole_value = differences.iter().all(|pointer| pointer.is_empty());
    let key = |name: &str| AnyText(name.into());
    let mut fields: BTreeMap<AnyText, Box<RawValue>> = match given.text() {
        None | Some("null") if whole_value => return Ok(None),
        None | Some("null") => BTreeMap::new(),
        Some(json) if json.len() > MAX_INPUTS => [(key("omitted_bytes"), to_raw_value(&json.len())?)].into(),
        Some(json) if json.starts_with('{') && whole_value => return Ok(Some(json.into())),
        Some(json) if json.starts_with('{') => serde_json::from_str(json)?,
        Some(json) => [(key("value"), serde_json::from_str(json)?)].into(),
    };
    if !whole_value {
        fields.insert(key("differs"), to_raw_value(differences)?);
    }
    Ok(Some(serde_json::to_string(&fields)?.into()))
}
