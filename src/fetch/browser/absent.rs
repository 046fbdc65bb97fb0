//! The stand-in for the browser in a build without the `browser` feature. It cannot be constructed.

use super::interface::{ClickedPage, Network, RenderRequest, Rendering};
use crate::model::failure::Failure;
use crate::source::Fetch;

pub enum Browser {}

impl Browser {
    pub fn new(_: &Fetch) -> Result<Self, String> {
        Err("this program was built without holdfast's `browser` feature".into())
    }

    pub fn try_out(&self) -> Result<(), String> {
        match *self {}
    }

    pub fn has_tab_for(&self, _: ClickedPage) -> bool {
        match *self {}
    }

    #[expect(clippy::unused_async, reason = "the signature is that of the real one")]
    pub async fn render(&self, _: &RenderRequest<'_>, _: &impl Network) -> Result<Rendering, Failure> {
        match *self {}
    }
}
