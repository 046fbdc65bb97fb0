//! Finding an HTML form by its fields, and filling it in as a browser would.

use std::collections::{BTreeMap, HashSet};

use super::tree::NodeRef;
use super::visibility::is_hidden;
use super::{dom, readable};

/// Marks of a CAPTCHA, in an element's class, id or name.
const CAPTCHA_MARKS: [&str; 2] = ["captcha", "cf-turnstile"];
const SIGN_UP_WORDS: [&str; 4] = ["signup", "regist", "createaccount", "createanaccount"];
/// Words in the name of a field that asks for a second factor.
const SECOND_FACTOR_NAMES: [&str; 5] = ["otp", "totp", "2fa", "mfa", "twofactor"];
const SECOND_FACTOR_PHRASES: [&str; 5] = ["two-factor", "two-step", "2-step", "authenticator app", "verification code"];

/// A form's controls, in page order.
pub struct Form<'a> {
    /// It is `None` for the controls that are in no form, which only a script can send.
    pub element: Option<NodeRef<'a>>,
    controls: Vec<NodeRef<'a>>,
}

impl<'a> Form<'a> {
    /// The page's forms that have controls.
    pub fn all(page: NodeRef<'a>) -> Vec<Self> {
        let mut by_owner: BTreeMap<Option<usize>, Vec<NodeRef<'a>>> = BTreeMap::new();
        let forms: Vec<_> = page.descendants().filter(|node| node.has_name("form")).collect();
        let mut latest = None;
        for node in page.descendants() {
            if node.has_name("form") {
                latest = Some(latest.map_or(0, |index| index + 1));
            } else if ["input", "select", "textarea", "button"].iter().any(|name| node.has_name(name)) {
                // In a table, the parser closes a form at once, and a browser still gives it the controls that follow.
                let holds_it =
                    |form: &NodeRef<'_>| form.first_child().is_none() || node.ancestors().any(|it| it.id == form.id);
                let owner = match node.attr("form") {
                    Some(id) => forms.iter().position(|form| form.attr("id") == Some(id)),
                    None => latest.filter(|&index| holds_it(&forms[index])),
                };
                by_owner.entry(owner).or_default().push(node);
            }
        }
        by_owner
            .into_iter()
            .map(|(owner, controls)| Self { element: owner.map(|index| forms[index]), controls })
            .collect()
    }

    /// The form that has a field of each name. Of several it is the one least like a form for signing up.
    pub fn with_fields(page: NodeRef<'a>, names: &[&str]) -> Option<Self> {
        let forms = Self::all(page).into_iter().filter(|form| names.iter().all(|name| form.control(name).is_some()));
        forms.min_by_key(|form| (form.element.is_none(), form.is_for_signing_up(), form.field_names().count()))
    }

    fn is_for_signing_up(&self) -> bool {
        let names = ["id", "name", "class"].into_iter().filter_map(|name| self.element?.attr(name));
        let button = self.submit_button().map(|it| it.attr("value").map_or_else(|| dom::text(&it), String::from));
        let words: String = names.chain([self.setting("action")]).chain(button.as_deref()).collect();
        let words = words.to_lowercase().replace([' ', '-', '_'], "");
        SIGN_UP_WORDS.iter().any(|word| words.contains(word))
            || self.controls.iter().any(|control| control.attr("autocomplete") == Some("new-password"))
    }

    /// The names of the fields that a person fills in.
    pub fn field_names(&self) -> impl Iterator<Item = &'a str> {
        let fields = self.controls.iter().filter(|control| !matches!(&*kind(control), "hidden" | "submit" | "button"));
        fields.filter_map(|field| field.attr("name").or(field.attr("id")))
    }

    /// The control with this name, or else with this id.
    pub fn control(&self, name: &str) -> Option<NodeRef<'a>> {
        let by = |attribute| self.controls.iter().copied().find(|control| control.attr(attribute) == Some(name));
        by("name").or_else(|| by("id"))
    }

    pub fn submit_button(&self) -> Option<NodeRef<'a>> {
        self.element?;
        self.controls.iter().copied().find(|control| matches!(&*kind(control), "submit" | "image"))
    }

    pub fn has_button(&self) -> bool {
        self.controls.iter().any(|control| control.has_name("button"))
    }

    /// One of the form's attributes, such as `action`, which its submit button can override.
    pub fn setting(&self, name: &str) -> &'a str {
        let of_button = self.submit_button().and_then(|button| button.attr(&format!("form{name}")));
        of_button.or_else(|| self.element?.attr(name)).unwrap_or("").trim()
    }

    /// Whether a reader sees any of its fields.
    pub fn is_shown(&self) -> bool {
        self.controls.iter().any(|control| kind(control) != "hidden" && !is_hidden(control))
    }

    pub fn has_captcha(&self) -> bool {
        let is_captcha = |node: NodeRef<'_>| {
            let mut names = ["class", "id", "name"].into_iter().filter_map(|name| node.attr(name));
            names.any(|name| CAPTCHA_MARKS.iter().any(|mark| name.to_ascii_lowercase().contains(mark)))
        };
        let is_shown = |node: &NodeRef<'_>| !is_hidden(node) && kind(node) != "hidden";
        self.element.is_some_and(|form| form.descendants().filter(|node| is_captcha(*node)).any(|node| is_shown(&node)))
    }

    /// The names and values that submitting it sends, once `given` has been filled in.
    pub fn entries(&self, given: &[(&str, String)]) -> Vec<(String, String)> {
        let is_given = |name: &str| given.iter().any(|(given, _)| self.name_of(given) == name);
        let submitter = self.submit_button().map(|button| button.id);
        let mut entries = Vec::new();
        for control in self.controls.iter().filter(|control| !control.has_attr("disabled")) {
            let Some(name) = control.attr("name").filter(|name| !name.is_empty() && !is_given(name)) else { continue };
            let value = match &*kind(control) {
                "checkbox" | "radio" if control.has_attr("checked") => control.attr("value").unwrap_or("on").into(),
                "submit" if submitter == Some(control.id) => control.attr("value").unwrap_or("").into(),
                "checkbox" | "radio" | "submit" | "button" | "image" | "reset" | "file" => continue,
                "select" => chosen_option(control),
                "textarea" => control.text().into_owned(),
                _ => control.attr("value").unwrap_or("").into(),
            };
            entries.push((name.into(), value));
        }
        for (name, value) in given {
            let value = match (self.control(name).filter(|control| kind(control) == "checkbox"), value.as_str()) {
                (Some(_), "false") => continue,
                (Some(checkbox), "true") => checkbox.attr("value").unwrap_or("on"),
                _ => value,
            };
            entries.push((self.name_of(name).into(), value.into()));
        }
        entries
    }

    /// The name under which a field is sent, which the user may know by its id.
    fn name_of<'n>(&self, given: &'n str) -> &'n str
    where
        'a: 'n,
    {
        self.control(given).and_then(|control| control.attr("name")).unwrap_or(given)
    }
}

/// A control's type, in lower case.
fn kind(control: &NodeRef<'_>) -> String {
    match control.name() {
        Some("input") => control.attr("type").unwrap_or("text").to_ascii_lowercase(),
        Some("button") => control.attr("type").unwrap_or("submit").to_ascii_lowercase(),
        name => name.unwrap_or("").into(),
    }
}

fn chosen_option(select: &NodeRef<'_>) -> String {
    let options = || select.descendants().filter(|node| node.has_name("option"));
    let chosen = options().find(|option| option.has_attr("selected")).or_else(|| options().next());
    chosen.map(|option| option.attr("value").map_or_else(|| dom::text(&option), String::from)).unwrap_or_default()
}

/// Whether a page asks for a one-time code.
pub fn asks_for_a_second_factor(page: NodeRef<'_>) -> bool {
    let says_so = || {
        let text = dom::text(&page).to_lowercase();
        SECOND_FACTOR_PHRASES.iter().any(|phrase| text.contains(phrase))
    };
    page.descendants().filter(|node| node.has_name("input") && kind(node) != "hidden").any(|input| {
        let name = input.attr("name").unwrap_or("").to_ascii_lowercase();
        let has_word = |wanted: &[&str]| name.split(|c: char| !c.is_alphanumeric()).any(|word| wanted.contains(&word));
        input.attr("autocomplete") == Some("one-time-code")
            || has_word(&SECOND_FACTOR_NAMES)
            || has_word(&["code", "token"]) && says_so()
    })
}

/// The text that a page shows and an earlier one did not, such as why a form was refused.
pub fn new_text(page: NodeRef<'_>, earlier: NodeRef<'_>) -> String {
    let earlier = readable::of_elements(earlier, &[earlier]);
    let known: HashSet<_> = earlier.lines().collect();
    readable::of_elements(page, &[page]).lines().filter(|line| !known.contains(line)).collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn submitted(html: &str, given: &[(&str, &str)]) -> Option<String> {
        let page = dom::parse(html).unwrap();
        let form = Form::with_fields(page.root(), &given.iter().map(|(name, _)| *name).collect::<Vec<_>>())?;
        let entries = form.entries(&given.iter().map(|&(name, value)| (name, value.into())).collect::<Vec<_>>());
        let pairs: Vec<_> = entries.iter().map(|(name, value)| format!("{name}={value}")).collect();
        Some(format!("{} {}", form.setting("action"), pairs.join("&")))
    }

    #[test]
    fn a_form_is_sent_as_a_browser_would_send_it() {
        for (html, expected) in [
            ("<form action=/in><input type=hidden name=csrf value='a&amp;b'><input name=u>", "/in csrf=a&b&u=me"),
            ("<form action=/up><input name=u><input name=email></form><form action=/in><input name=u>", "/in u=me"),
            (
                "<form action=/in><input id=u name='user[name]'><button name=go value=1></button><button name=no>",
                "/in go=1&user[name]=me",
            ),
            (
                "<form><input name=u><input type=checkbox name=a checked><input type=checkbox name=b><input name=c disabled>",
                " a=on&u=me",
            ),
            ("<form><input name=u><select name=s><option>x<option value=2 selected>y</select>", " s=2&u=me"),
            (
                "<form action=/a><input name=u><button>Sign up</button></form><form action=/in><input name=u>",
                "/in u=me",
            ),
            ("<table><form action=/in><tr><td><input name=u></td></tr></form></table>", "/in u=me"),
            ("<input name=u form=f><form id=f action=/a><button formaction=/in></button></form>", "/in u=me"),
        ] {
            assert_eq!(submitted(html, &[("u", "me")]).as_deref(), Some(expected), "{html}");
        }
        let checkboxes = "<form><input type=checkbox name=a value=1><input type=checkbox name=b checked>";
        assert_eq!(submitted(checkboxes, &[("a", "true"), ("b", "false")]).unwrap(), " a=1");
        assert_eq!(submitted("<form><input name=u></form><form><input name=p>", &[("u", ""), ("p", "")]), None);
    }

    #[test]
    fn a_second_factor_is_told_from_other_fields() {
        for (html, expected) in [
            ("<input name=token-otp_token>", true),
            ("<input autocomplete=one-time-code>", true),
            ("<p>Enter the verification code<input name=code>", true),
            ("<p>Voucher<input name=code>", false),
            ("<a>Set up two-factor</a><input name=footprint><input type=hidden name=csrf_token>", false),
        ] {
            assert_eq!(asks_for_a_second_factor(dom::parse(html).unwrap().root()), expected, "{html}");
        }
    }
}
