//! What every page's handler uses to render its template and to page its lists.

use std::time::Duration;

use axum::Extension;
use axum::response::Html;
use serde::Serialize;
use serde_json::{Value, json};

use crate::store::{PageRequest, Paged, Store};
use crate::web::access::Visit;
use crate::web::app::App;
use crate::web::params::Params;
use crate::web::problem::{Problem, Result};

pub const ROWS: usize = 50;
/// How long one page may search. A longer search continues in the next request.
pub const SEARCH_TIME: Duration = Duration::from_millis(700);

pub type Viewer = Extension<Visit>;
pub type Page = Result<Html<String>>;

/// Renders `template` with the context that `gather` reads from the store.
pub async fn show(
    app: &App,
    Extension(visit): Viewer,
    template: &str,
    gather: impl FnOnce(&mut Store) -> Result<Value> + Send + 'static,
) -> Page {
    let (context, now) = app.readers.run(move |store| Ok::<_, Problem>((gather(store)?, store.now()?))).await?;
    app.render(template, &visit, now, context)
}

/// One page of a list, with the links to its neighbours.
pub fn paged(Paged { items, next }: Paged<impl Serialize>, params: &Params, paging: PageRequest) -> Value {
    json!({
        "rows": items,
        "next": next.map(|next| params.with_cursor(Some(next))),
        "first": paging.after.map(|_| params.with_cursor(None::<&str>)),
        "params": params,
    })
}
