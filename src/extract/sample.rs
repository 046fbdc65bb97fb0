//! Trying rules and single selectors on a page that is at hand, with no request and no job.

use encoding_rs::Encoding;
use serde_json::Value;
use url::Url;

use super::checklist::Checklist;
use super::context::PageContext;
use super::field_column::{FieldColumn, PageParts};
use super::parsed_page::ParsedPage;
use super::scopes::{self, Scope};
use super::select::{Node, TreeCache, elements, json_items};
use super::{apply, preset};
use crate::model::failure::Failure;
use crate::model::omission::Omission;
use crate::model::request::RequestKind;
use crate::model::request_data::{NewRequest, Object, RequestData, RequestMeta};
use crate::model::url::CanonicalUrl;
use crate::parse::charset::{self, Hints};
use crate::parse::dom;
use crate::parse::media::Media;
use crate::parse::page::Document;
use crate::parse::tree::NodeRef;
use crate::source::{Field, Preset, Rule, Selector, Source};

/// A page that has been fetched or kept.
pub struct SamplePage {
    pub url: CanonicalUrl,
    pub text: String,
    encoding: &'static Encoding,
    base: Url,
}

/// What a rule makes of a page, taken as the first of its listing.
#[derive(Default)]
pub struct Trial {
    pub records: Vec<Object>,
    pub next: Option<NewRequest>,
    pub failure: Option<Failure>,
    /// The omissions that would degrade a job.
    pub losses: Vec<Omission>,
}

/// A parsed page, on which selectors and fields can be tried one by one.
pub struct Probe<'a> {
    pub page: &'a SamplePage,
    source: &'a Source,
    rule: &'a Rule,
    parsed: ParsedPage<'a>,
    cache: TreeCache,
}

impl Trial {
    /// Why `check` would not pass, if it would not.
    pub fn problem(&self) -> Option<&str> {
        self.failure.as_ref().map(|failure| &*failure.detail).or(self.losses.first().map(|loss| &*loss.detail))
    }
}

impl SamplePage {
    /// `is_rendered` says that a browser has written the body, and so in UTF-8.
    pub fn new(url: CanonicalUrl, body: &[u8], content_type: &str, is_rendered: bool, source: &Source) -> Self {
        let forced = if is_rendered { Some(encoding_rs::UTF_8) } else { source.fetch.forced_encoding() };
        let forced = forced.or_else(|| charset::of_feed(body).filter(|_| body.starts_with(b"<?xml")));
        let host = url.as_url().host_str().unwrap_or("");
        let (text, encoding) = charset::decode(body, Hints { forced, content_type, host });
        let text =
            if Media::of(content_type) == Media::Xhtml { dom::xhtml_as_html(&text).into() } else { text.into_owned() };
        let document = Document::read(&text, false, source.fetch.limits());
        let base = document.map_or(url.as_url().clone(), |document| document.base(url.as_url(), encoding));
        Self { url, text, encoding, base }
    }

    pub fn try_rule(&self, source: &Source, rule: &Rule) -> Trial {
        let mut checks = Checklist::new(&rule.name, None);
        let extraction = match self.in_context(source, |context| apply::extract(rule, None, context, &mut checks)) {
            Ok(extraction) => extraction,
            Err(failure) => return Trial { failure: Some(failure), ..Trial::default() },
        };
        let is_next = |request: &NewRequest| request.meta.as_ref().is_some_and(|meta| meta.pagination.is_some());
        let is_a_loss = |omission: &Omission| omission.loss.degrades() && !source.verify.tolerates(omission.loss);
        Trial {
            records: extraction.records.iter().filter_map(|record| serde_json::from_str(&record.fields).ok()).collect(),
            next: extraction.new_requests.into_iter().find(is_next),
            failure: checks.failure,
            losses: extraction.omissions.into_iter().filter(is_a_loss).collect(),
        }
    }

    /// Parses the page in the rule's format.
    pub fn probe<'a>(&'a self, source: &'a Source, rule: &'a Rule) -> Result<Probe<'a>, Failure> {
        let mut checks = Checklist::new(&rule.name, None);
        let parsed = self.in_context(source, |context| ParsedPage::read(rule, &self.text, context, &mut checks))?;
        Ok(Probe { page: self, source, rule, parsed, cache: TreeCache::default() })
    }

    fn in_context<T>(&self, source: &Source, work: impl FnOnce(&PageContext<'_>) -> T) -> T {
        let data = RequestData::default();
        work(&PageContext {
            source,
            url: &self.url,
            asked: data.identify(&self.url),
            redirected_from: None,
            http_status: 200,
            paging_headers: None,
            headers: None,
            content_type: "text/html",
            bytes: self.text.as_bytes(),
            text: &self.text,
            encoding: self.encoding,
            base: &self.base,
            data: &data,
            kind: RequestKind::Linked,
            meta: &RequestMeta::default(),
            canonical: &|url| CanonicalUrl::new(url, &source.scope.strip_params).ok(),
            admits: &|_| Ok(()),
        })
    }
}

impl Probe<'_> {
    /// The page's tree, if it is HTML.
    pub fn root(&self) -> Option<NodeRef<'_>> {
        self.parsed.root()
    }

    pub fn documents(&self) -> &[Value] {
        self.parsed.documents()
    }

    /// The elements below `scope` that a selector matches, without those that are hidden in it.
    pub fn visible<'n>(&self, scope: NodeRef<'n>, selector: &Selector) -> Vec<NodeRef<'n>> {
        elements(scope, selector, &self.cache).filter(|it| !self.cache.is_hidden_within(&scope, it)).collect()
    }

    /// What a selector would give as a rule's `items`.
    pub fn items(&self, selector: &Selector) -> Vec<Node<'_>> {
        match self.root().filter(|_| selector.is_html()) {
            Some(root) => self.visible(root, selector).into_iter().map(Node::Element).collect(),
            None => self.documents().iter().flat_map(|document| json_items(selector, document)).collect(),
        }
    }

    /// What a selector would give in `scope` as a field's `each`.
    pub fn items_in<'n>(&self, scope: &Node<'n>, selector: &Selector) -> Vec<Node<'n>> {
        match scope {
            Node::Element(scope) => self.visible(*scope, selector).into_iter().map(Node::Element).collect(),
            Node::Json(scope) => json_items(selector, scope),
            _ => Vec::new(),
        }
    }

    /// The items of a rule that has `table`.
    pub fn table_rows(&self) -> Vec<Node<'_>> {
        let Some(root) = self.root() else { return Vec::new() };
        self.parsed.tables.rows().iter().map(|&row| Node::Element(root.tree.node(row))).collect()
    }

    /// Each heading of a row's table, with the text of the row's cell under it.
    pub fn cells(&self, row: &Node<'_>) -> Vec<(&str, Option<String>)> {
        let Node::Element(row) = row else { return Vec::new() };
        let cells = self.parsed.tables.cells(*row);
        cells.map(|(heading, cell)| (heading, cell.and_then(|cell| Node::Element(cell).text()))).collect()
    }

    /// What a field's selector is applied to in each of these items, where there is such a place.
    pub fn scopes<'n>(&'n self, field: &Field, items: &[Node<'n>]) -> Vec<Option<Node<'n>>> {
        let scopes =
            self.page.in_context(self.source, |context| scopes::of(field, items, &self.parsed, context, &self.cache));
        let nodes = scopes.into_iter().map(|scope| if let Scope::In(node) = scope { Some(node) } else { None });
        // A page-wide field has one scope for all.
        nodes.cycle().take(items.len()).collect()
    }

    /// The one item of a rule that has no `items`.
    pub fn whole(&self) -> Vec<Node<'_>> {
        self.parsed.items(self.rule)
    }

    pub fn has(&self, selector: &Selector) -> bool {
        self.parsed.has(selector)
    }

    pub fn total(&self, selector: &Selector) -> Option<u64> {
        self.parsed.total(selector).map(|(total, _)| total)
    }

    /// A field's value in each of these items, or what is wrong with it.
    pub fn values(&self, field: &Field, items: &[Node<'_>]) -> Vec<Result<Value, String>> {
        self.page.in_context(self.source, |context| {
            let parts = PageParts { rule: self.rule, page: &self.parsed, context, cache: &self.cache };
            let mut column = FieldColumn::new(field, items, parts);
            (0..items.len()).map(|index| column.read(index)).collect()
        })
    }

    pub fn resolve(&self, href: &str) -> Option<CanonicalUrl> {
        self.page.in_context(self.source, |context| context.resolve(href))
    }

    /// The kind of page that it declares itself to be.
    pub fn declared_kind(&self) -> Option<Preset> {
        self.page.in_context(self.source, |context| preset::declared(self.root()?, context))
    }
}
