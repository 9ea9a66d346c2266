//! The policy with every edit that fixes something and breaks nothing.

use std::cmp::Reverse;

use serde::Serialize;

use super::causes;
use super::collect::CaseSample;
use super::edit::{Edit, PolicyDraft};
use super::group::surveys;
use super::trial::{Trial, Trials};
use crate::model::glob::Wildcard;
use crate::policy::surface::is_selected;
use crate::readiness::cause::{Effect, Fix};

const MAX_EDITS: usize = 64;
/// How many edits that break something are followed up, and with how many more each.
const LOOK_AHEAD: usize = 3;

#[derive(Serialize)]
pub(crate) struct Plan {
    #[serde(skip)]
    pub draft: PolicyDraft,
    /// Each with its share of the effect.
    pub edits: Vec<Fix>,
    /// Of them all.
    #[serde(flatten)]
    pub effect: Effect,
}

/// The cases, as they would have been logged under the policy so far.
#[derive(Clone)]
struct Stage {
    draft: PolicyDraft,
    evidence: CaseSample,
    edits: Vec<Edit>,
}

pub(crate) fn plan(evidence: &CaseSample, draft: &PolicyDraft, only: Option<&Wildcard>) -> Plan {
    let mut stage = Stage { draft: draft.clone(), evidence: evidence.clone(), edits: Vec::new() };
    while stage.edits.len() < MAX_EDITS
        && let Some(next) = stage.advance(only)
    {
        stage = next;
    }

    let base = Trial::new(draft.clone());
    let effect_of = |edits: &[Edit]| {
        let edited = edits.iter().fold(draft.clone(), |draft, edit| draft.with(edit).unwrap_or(draft));
        Trial::new(edited).effect_on(&evidence.cases, &base)
    };
    // A later edit may have made an earlier one needless.
    let mut edits = stage.edits;
    let mut effect = effect_of(&edits);
    for place in (0..edits.len()).rev() {
        let others = [&edits[..place], &edits[place + 1..]].concat();
        let without = effect_of(&others);
        if without.fixed >= effect.fixed && without.broken == 0 {
            edits = others;
            effect = without;
        }
    }

    let (mut draft, mut steps, mut written) = (draft.clone(), vec![base], Vec::new());
    for edit in edits {
        let Some(edited) = draft.with(&edit) else { continue };
        written.push((edit.as_toml(&edited), edit.looser));
        steps.push(Trial::new(edited.clone()));
        draft = edited;
    }
    let shares = written.into_iter().zip(Trial::shares(&steps, &evidence.cases));
    Plan {
        draft,
        edits: shares.map(|((toml, looser), effect)| Fix { toml, effect, looser }).collect(),
        effect,
    }
}

impl Stage {
    /// The fixes of its causes, the best first.
    fn fixes(&self, only: Option<&Wildcard>) -> Vec<(Edit, Effect)> {
        let trials = Trials::new(&self.draft, &self.evidence.cases);
        let mut fixes = indexmap::IndexMap::new();
        for survey in &surveys(&self.evidence, &trials.base, |surface| is_selected(surface, only)) {
            let findings = causes::find(survey, &trials).into_iter().flat_map(|inquiry| inquiry.findings);
            fixes.extend(findings.filter_map(|it| it.fix).map(|(edit, trial)| (edit, trials.effect(&trial))));
        }
        fixes.retain(|edit, effect| effect.fixed + effect.partly_fixed > 0 && !self.edits.contains(edit));
        let mut fixes: Vec<_> = fixes.into_iter().collect();
        // What is ignored is never compared again, so that comes when nothing milder is left.
        fixes.sort_by_key(|(edit, effect)| {
            (edit.key() == "ignore", Reverse(effect.fixed as i64 - effect.broken as i64))
        });
        fixes
    }

    fn after(&self, edit: &Edit) -> Option<Self> {
        let (base, edited) = (Trial::new(self.draft.clone()), Trial::new(self.draft.with(edit)?));
        let cases = self.evidence.cases.iter().map(|case| edited.rewrite(case, &base)).collect();
        let evidence = CaseSample { cases, waivers: self.evidence.waivers.clone(), ..CaseSample::default() };
        Some(Self {
            draft: edited.draft,
            evidence,
            edits: [&self.edits[..], std::slice::from_ref(edit)].concat(),
        })
    }

    /// With one more edit, or with a few that break nothing only together: an old check that wants two approvals
    /// and counts anyone's is matched by neither edit alone.
    fn advance(&self, only: Option<&Wildcard>) -> Option<Self> {
        let fixes = self.fixes(only);
        if let Some((edit, _)) = fixes.iter().find(|(_, effect)| effect.broken == 0) {
            return self.after(edit);
        }
        let base = Trial::new(self.draft.clone());
        fixes.iter().take(LOOK_AHEAD).find_map(|(edit, _)| {
            let mut stage = self.after(edit)?;
            for _ in 0..LOOK_AHEAD {
                stage = stage.after(&stage.fixes(only).first()?.0)?;
                let effect = Trial::new(stage.draft.clone()).effect_on(&self.evidence.cases, &base);
                if effect.broken == 0 && effect.fixed > 0 {
                    return Some(stage);
                }
            }
            None
        })
    }
}
