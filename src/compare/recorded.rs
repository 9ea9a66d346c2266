//! Judging a comparison whose two sides both came from the host.

use std::collections::BTreeMap;
use std::sync::Arc;

use compact_str::{CompactString, format_compact};
use serde_json::value::{RawValue, to_raw_value};

use super::value::{Noise, Value};
use super::{Comparison, Direction, Origin, Outcome};
use crate::model::record::{AnyJson, Record};
use crate::model::text::Key;
use crate::policy::Policy;
use crate::policy::surface::Surface;

/// Larger `inputs` are left out, and the divergence is still logged.
const MAX_INPUTS: usize = 8 << 10;

pub(crate) struct Recorder {
    policy: Policy,
    /// For each of the policy's surfaces.
    noises: Vec<Noise>,
    /// Stands for every surface that the policy does not have.
    plain: (Surface, Noise),
}

pub(crate) struct JudgedRecord {
    pub comparison: Comparison,
    /// Only for a divergence.
    pub inputs: Option<Arc<str>>,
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
        if record.binding.0.is_empty() || name.is_empty() {
            let field = if name.is_empty() { "surface" } else { "binding" };
            return Err(format!(
                "{field}: is missing; each line needs `binding`, `surface`, `old` and `new`"
            ));
        }
        let known =
            self.policy.place_of(name).map(|place| (&self.policy.surfaces[place], &self.noises[place]));
        let (surface, noise) = known.unwrap_or((&self.plain.0, &self.plain.1));
        if surface.rules.retired {
            return Ok(None);
        }

        let shown = |side: Result<Value, &Key>| {
            side.map_or_else(|kind| format_compact!("error:{}", kind.0), Value::shown)
        };
        let new = side(noise, "new", &record.new, record.new_error.as_ref())?;
        let (differences, mut old) = if new.is_ok() && record.old == record.new && record.old_error.is_none()
        {
            // Most pairs are the same to the letter. Of an agreement, only the new answer is used.
            (Some(Vec::new()), CompactString::default())
        } else {
            let old = side(noise, "old", &record.old, record.old_error.as_ref())?;
            (
                old.as_ref().ok().zip(new.as_ref().ok()).map(|(old, new)| noise.differences(old, new)),
                shown(old),
            )
        };
        let new_is_text = matches!(new, Ok(Value::Text(_)));
        let mut new = shown(new);
        if old == new && differences.as_ref().is_some_and(|found| !found.is_empty()) {
            // Such as 1 and "1": shown bare, the string would look like the other side.
            let text = if new_is_text { &mut new } else { &mut old };
            *text = format_compact!("\"{text}\"");
        }
        let outcome = match differences.as_deref() {
            // Two failures are no agreement: they show nothing about the new code.
            None => Outcome::Diverged(Direction::Error),
            Some(_) if surface.answer.is_some() && new == "unknown" => Outcome::Undecided,
            Some([]) => Outcome::Agreed,
            Some(_) => {
                Outcome::Diverged(Direction::of(surface.answer, &super::word_of(surface.answer, &new)))
            }
        };
        let mut comparison = Comparison::new(surface, Origin::Record, outcome, old, new);
        if known.is_none() {
            comparison.surface.clone_from(name);
        }
        comparison.logic.version = record.version.as_ref().map(|version| version.0.clone());
        let mut judged = JudgedRecord { comparison, inputs: None };
        if matches!(outcome, Outcome::Diverged(_)) {
            judged.inputs = inputs(&record.inputs, &differences.unwrap_or_default())
                .map_err(|error| format!("inputs: {error}"))?;
        }
        Ok(Some(judged))
    }
}

/// The value, or the kind of error that stands in its place.
fn side<'a>(
    noise: &Noise,
    field: &str,
    json: &AnyJson,
    error: Option<&'a Key>,
) -> Result<Result<Value, &'a Key>, String> {
    match (error, json.text()) {
        (Some(kind), _) => Ok(Err(kind)),
        (None, Some(json)) => {
            noise.read(json).map(Ok).map_err(|error| format!("{field}: {error} of its value"))
        }
        (None, None) => {
            Err(format!("{field}: is missing; give it, as null if need be, or give `{field}_error`"))
        }
    }
}

/// The host's inputs as an object, with the pointers that differ under `differs`.
fn inputs(given: &AnyJson, differences: &[CompactString]) -> serde_json::Result<Option<Arc<str>>> {
    let whole_value = differences.iter().all(|pointer| pointer.is_empty());
    let mut fields: BTreeMap<String, Box<RawValue>> = match given.text() {
        None | Some("null") if whole_value => return Ok(None),
        None | Some("null") => BTreeMap::new(),
        Some(json) if json.len() > MAX_INPUTS => {
            [("omitted_bytes".to_owned(), to_raw_value(&json.len())?)].into()
        }
        Some(json) if json.starts_with('{') && whole_value => return Ok(Some(json.into())),
        Some(json) if json.starts_with('{') => serde_json::from_str(json)?,
        Some(json) => [("value".to_owned(), serde_json::from_str(json)?)].into(),
    };
    if !whole_value {
        fields.insert("differs".to_owned(), to_raw_value(differences)?);
    }
    Ok(Some(serde_json::to_string(&fields)?.into()))
}
