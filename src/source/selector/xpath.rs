//! XPath 1.0 selectors.

use std::sync::LazyLock;

use regex::Regex;
use xpath_eval::{
    Axis, EvalError, EvaluationContext, Expr, FilterExpr, LocationPath, NodeTest, PathExpr, PrimaryExpr, Step, Value,
};

use crate::parse::tree::{NodeRef, Tree, XPathNode};

/// The parser and the evaluator recurse on brackets and on operators, so both are limited.
const MAX_BRACKETS: usize = 64;
const MAX_BYTES: usize = 2000;

static FUNCTION_OR_AXIS: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"^([a-z-]+)(\(|::)").unwrap());

/// A compiled XPath expression.
#[derive(Clone, Debug)]
pub struct XPath(Box<Expr>);

/// Whether a selector starts as only XPath can.
pub(super) fn is_xpath(text: &str) -> bool {
    let has_function_or_axis =
        FUNCTION_OR_AXIS.captures(text).is_some_and(|found| &found[2] == "(" || Axis::from_name(&found[1]).is_some());
    has_function_or_axis || ["/", "./", "..", "("].iter().any(|start| text.starts_with(start))
}

impl XPath {
    /// Compiles an expression. If it ends in `/@name`, the result selects the elements, and comes with that name.
    pub(super) fn parse(text: &str) -> Result<(Self, Option<String>), String> {
        if text.len() > MAX_BYTES || text.matches(['(', '[']).count() > MAX_BRACKETS {
            return Err(format!("XPath may have at most {MAX_BYTES} bytes and {MAX_BRACKETS} pairs of brackets"));
        }
        let mut expression = xpath_eval::parse(text).map_err(|error| format!("not XPath 1.0: {}", error.message))?;
        prepare(&mut expression, Tree::for_page(0).root()).map_err(|error| format!("not XPath 1.0: {error}"))?;
        let attribute = take_attribute(&mut expression);
        Ok((Self(expression.into()), attribute))
    }

    /// Evaluates it at `node`. A set of nodes is in page order.
    pub fn evaluate<'a>(&self, node: NodeRef<'a>) -> Value<XPathNode<'a>> {
        // Only a fault in the expression is an error, and `parse` has refused those.
        evaluate(&self.0, node).unwrap_or(Value::NodeSet(Vec::new()))
    }

    /// Whether it gives nodes of the page's tree, and not attributes, text that it has made, or a number.
    pub(super) fn gives_nodes(&self) -> bool {
        gives_nodes(&self.0)
    }

    /// Whether it starts at the top of the page, wherever it is applied.
    pub(super) fn is_absolute(&self) -> bool {
        is_absolute(&self.0)
    }
}

fn evaluate<'a>(expression: &Expr, node: NodeRef<'a>) -> Result<Value<XPathNode<'a>>, EvalError> {
    let mut context = EvaluationContext::new(XPathNode::from(node));
    let prefix_itself = |prefix: &str| Some(prefix.to_owned());
    context.namespaces = Some(&prefix_itself);
    xpath_eval::evaluate(expression, &context)
}

/// Fits an expression to HTML, and tries each of its parts on an empty page. That finds an unknown function or a wrong
/// argument now, even in a predicate that few pages would reach.
fn prepare(expression: &mut Expr, empty_page: NodeRef<'_>) -> Result<(), EvalError> {
    let mut parts: Vec<&mut Expr> = Vec::new();
    match expression {
        Expr::Or(left, right)
        | Expr::And(left, right)
        | Expr::Union(left, right)
        | Expr::Equality(left, _, right)
        | Expr::Relational(left, _, right)
        | Expr::Additive(left, _, right)
        | Expr::Multiplicative(left, _, right) => parts.extend([&mut **left, &mut **right]),
        Expr::Negate(inner) => parts.push(inner),
        Expr::Path(path) => {
            let (filter, location) = match path {
                PathExpr::Location(location) => (None, Some(location)),
                PathExpr::Filter(filter) => (Some(filter), None),
                PathExpr::FilterLocation(filter, location) => (Some(filter), Some(location)),
            };
            if let Some(FilterExpr { primary, predicates }) = filter {
                parts.extend(predicates);
                match primary {
                    PrimaryExpr::Parenthesized(inner) => parts.push(inner),
                    PrimaryExpr::Function(call) => parts.extend(&mut call.args),
                    _ => {}
                }
            }
            if let Some(location) = location {
                insert_tbody(&mut location.steps);
                parts.extend(location.steps.iter_mut().flat_map(|step| &mut step.predicates));
            }
        }
    }
    for part in parts {
        prepare(part, empty_page)?;
    }
    evaluate(expression, empty_page).map(drop)
}

/// Makes `table/tr` go through the `tbody` that an HTML parser adds. libxml2 adds none, so many paths leave it out.
fn insert_tbody(steps: &mut Vec<Step>) {
    let is_named = |step: &Step, name: &str| matches!(&step.node_test, NodeTest::QName(it) if it.local == name);
    let is_gap = |pair: &[Step]| is_named(&pair[0], "table") && is_named(&pair[1], "tr") && pair[1].axis == Axis::Child;
    while let Some(table) = steps.windows(2).position(is_gap) {
        let node_test = NodeTest::QName(xpath_eval::QName { prefix: None, local: "tbody".into() });
        steps.insert(table + 1, Step { axis: Axis::Child, node_test, predicates: Vec::new() });
    }
}

/// Turns `a/@href` into `a/self::node()[@href]`, and gives the name. The attribute is then read as CSS's `a@href` is.
fn take_attribute(expression: &mut Expr) -> Option<String> {
    let Expr::Path(PathExpr::Location(path) | PathExpr::FilterLocation(_, path)) = expression else { return None };
    let last = path.steps.last_mut().filter(|step| step.axis == Axis::Attribute && step.predicates.is_empty())?;
    let NodeTest::QName(name) = &last.node_test else { return None };
    let name = name.prefix.as_ref().map_or(name.local.clone(), |prefix| format!("{prefix}:{}", name.local));
    let has_it = Expr::Path(PathExpr::Location(LocationPath { is_absolute: false, steps: vec![last.clone()] }));
    *last = Step { axis: Axis::SelfAxis, node_test: NodeTest::Node, predicates: vec![has_it] };
    Some(name)
}

fn gives_nodes(expression: &Expr) -> bool {
    match expression {
        Expr::Union(left, right) => gives_nodes(left) && gives_nodes(right),
        Expr::Path(PathExpr::Location(path) | PathExpr::FilterLocation(_, path)) => {
            let last_move = path.steps.iter().rfind(|step| step.axis != Axis::SelfAxis);
            last_move.is_none_or(|step| step.axis != Axis::Attribute)
        }
        Expr::Path(PathExpr::Filter(filter)) => match &filter.primary {
            PrimaryExpr::Parenthesized(inner) => gives_nodes(inner),
            PrimaryExpr::Function(call) => call.name.local == "id",
            _ => false,
        },
        _ => false,
    }
}

fn is_literal(expression: &Expr) -> bool {
    let Expr::Path(PathExpr::Filter(filter)) = expression else { return false };
    matches!(filter.primary, PrimaryExpr::Literal(_) | PrimaryExpr::Number(_))
}

fn is_absolute(expression: &Expr) -> bool {
    match expression {
        Expr::Union(left, right) => is_absolute(left) && is_absolute(right),
        Expr::Path(PathExpr::Location(path)) => path.is_absolute,
        Expr::Path(PathExpr::Filter(filter) | PathExpr::FilterLocation(filter, _)) => match &filter.primary {
            PrimaryExpr::Parenthesized(inner) => is_absolute(inner),
            PrimaryExpr::Function(call) => {
                call.args.iter().any(is_absolute) && call.args.iter().all(|it| is_absolute(it) || is_literal(it))
            }
            _ => false,
        },
        _ => false,
    }
}
