//! Reconciling the registry with source files.

use std::collections::{HashMap, HashSet};

use serde::Serialize;

use crate::crawl::seed_unattended;
use crate::model::JobId;
use crate::source::Definition;
use crate::store::{RegisteredSource, Result, RevisionEffect, Store};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Action {
    Add,
    Change,
    Remove,
    Unchanged,
    /// The source is in no file, and is left alone because `--prune` was not given.
    Extra,
}

#[derive(Debug, Serialize)]
pub struct Step<'a> {
    pub source: String,
    pub action: Action,
    /// The source's revision after this step.
    pub revision: u32,
    pub changes: Vec<String>,
    /// Its unfinished job, and what becomes of that.
    pub job: Option<JobId>,
    pub note: Option<String>,
    #[serde(skip)]
    definition: Option<&'a Definition>,
}

/// Works out a step for each source in the files or in the registry. `store` is `None` if there is none yet.
pub fn plan<'a>(mut store: Option<&mut Store>, definitions: &'a [Definition], prune: bool) -> Result<Vec<Step<'a>>> {
    let registry = match &mut store {
        Some(store) => store.registry()?,
        None => Vec::new(),
    };
    let registered: HashMap<_, _> = registry.iter().map(|old| (&old.definition.name, old)).collect();
    let mut steps = Vec::new();
    for definition in definitions {
        let (action, revision, changes) = match registered.get(&definition.name) {
            None => (Action::Add, 1, Vec::new()),
            Some(old) if old.definition == *definition => (Action::Unchanged, old.revision, Vec::new()),
            Some(old) => (Action::Change, old.revision + 1, changes(&old.definition, definition)),
        };
        let effect = match &mut store {
            Some(store) if action != Action::Unchanged => store.preview_revision(definition)?,
            _ => RevisionEffect::NoJob,
        };
        let (job, note) = describe(&effect).unzip();
        steps.push(Step {
            source: definition.name.clone(),
            action,
            revision,
            changes,
            job,
            note,
            definition: Some(definition),
        });
    }
    let defined: HashSet<_> = definitions.iter().map(|definition| &definition.name).collect();
    for RegisteredSource { definition: Definition { name, .. }, revision, open_job, .. } in registry {
        if !defined.contains(&name) {
            let note = open_job.filter(|_| prune).map(|job| format!("job {job} will still run to its end"));
            let action = if prune { Action::Remove } else { Action::Extra };
            steps.push(Step {
                source: name,
                action,
                revision,
                changes: Vec::new(),
                job: open_job,
                note,
                definition: None,
            });
        }
    }
    Ok(steps)
}

/// Applies the steps, and updates each one's note with what really became of its job.
pub fn apply(store: &mut Store, steps: &mut [Step<'_>]) -> Result<()> {
    for step in steps {
        match (step.action, step.definition) {
            (Action::Add | Action::Change, Some(definition)) => {
                let effect = store.register(definition)?;
                if let RevisionEffect::Taken(job) = effect {
                    seed_unattended(store, definition, job)?;
                }
                (step.job, step.note) = describe(&effect).unzip();
            }
            (Action::Remove, _) => store.unregister(&step.source)?,
            _ => {}
        }
    }
    Ok(())
}

impl Step<'_> {
    pub fn changes_anything(&self) -> bool {
        matches!(self.action, Action::Add | Action::Change | Action::Remove)
    }
}

fn changes(old: &Definition, new: &Definition) -> Vec<String> {
    let mut changes = new.source.changes_from(&old.source);
    if old.inputs != new.inputs {
        changes.push("the lists or the cookie file have changed".into());
    }
    changes
}

fn describe(effect: &RevisionEffect) -> Option<(JobId, String)> {
    match effect {
        RevisionEffect::NoJob => None,
        RevisionEffect::Taken(job) => Some((*job, format!("job {job} is running, and switches to the new settings"))),
        RevisionEffect::Replaced(job) => Some((*job, format!("cycle {job} is cancelled, and another takes its place"))),
        RevisionEffect::Refused(job, why) => Some((*job, format!("job {job} keeps its old settings, since {why}"))),
    }
}
