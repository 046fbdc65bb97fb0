//! The page of one monitor.

use axum::extract::{Path, State};
use serde_json::json;

use super::item::feed_name;
use super::run_now::RunNow;
use super::view::{Page, SEARCH_TIME, Viewer, show};
use crate::store::PageRequest;
use crate::supervise::NextStep;
use crate::web::app::Shared;
use crate::web::chart::Chart;
use crate::web::mask::UNMASKED;
use crate::web::problem::Problem;

const CYCLES: usize = 60;
const MESSAGES: usize = 10;

pub async fn monitor(State(app): Shared, viewer: Viewer, Path(name): Path<String>) -> Page {
    show(&app, viewer, "monitor.html", move |store| {
        let name = store.source_name(&name)?;
        let missing = || Problem::missing(format!("no monitor named {name} has run with this store"));
        let monitor = store.monitors()?.into_iter().find(|monitor| monitor.source == name).ok_or_else(missing)?;
        let cycles = store.cycles(&name, CYCLES)?;
        let latest =
            store.latest_job(&name, crate::model::job::JobKind::Cycle)?.map(|job| store.job(job)).transpose()?;
        // An item's link must still work, so only the monitor's own keys are masked in it.
        let mut changes = json!(store.changes(&name)?);
        latest.as_ref().map(|job| job.settings.own_keys()).unwrap_or_default().mask_json(&mut changes);
        let paging = PageRequest { after: None, limit: MESSAGES, patience: SEARCH_TIME };
        let mut next_step = match &latest {
            Some(cycle) => NextStep::for_job(store, cycle)?,
            None => None,
        };
        if next_step.is_none() && (monitor.silent || monitor.unattended) {
            next_step = Some(NextStep::for_monitor(store, &monitor)?);
        }
        if next_step.is_none() {
            let unattended = store.unattended_messages(Some(&name))?;
            next_step = NextStep::for_messages(store, unattended);
        }
        let open = latest.as_ref().filter(|job| !job.status.is_over());
        Ok(json!({
            "run_now": RunNow::for_monitor(store, &monitor, open.is_some())?,
            "next_step": next_step,
            "feeds": latest.iter().flat_map(|job| job.settings.routes().filter_map(feed_name)).collect::<Vec<_>>(),
            "items": Chart::of_cycles(&cycles, store.now()?),
            "open": open,
            UNMASKED: { "changes": changes },
            "messages": store.find_messages(Some(&name), None, paging)?.items,
            "monitor": monitor,
            "cycles": cycles,
        }))
    })
    .await
}
