//! Values on their way to and from SQL. Every backend has these four types.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::error::DbError;
use super::settings::parse_settings;
use crate::model::cost::ContentClass;
use crate::model::failure::Reason;
use crate::model::history::EventKind;
use crate::model::job::{JobKind, JobStatus};
use crate::model::message::{MessageKind, MessageStatus};
use crate::model::omission::OmissionReason;
use crate::model::request::{RedirectChain, RequestKind, RequestStatus, SeedStamp};
use crate::model::request_data::{RequestData, RequestMeta};
use crate::model::role::RoleKind;
use crate::model::time::{Timestamp, millis};
use crate::model::url::{CanonicalUrl, Fingerprint};
use crate::model::{HostId, JobId, MessageId, QueueId, RequestId, WorkerId};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Value<'a> {
    Null,
    Integer(i64),
    Text(Cow<'a, str>),
    Blob(Cow<'a, [u8]>),
}

impl Value<'_> {
    /// A copy that borrows nothing.
    pub fn to_static(&self) -> Value<'static> {
        match self {
            Self::Null => Value::Null,
            Self::Integer(integer) => Value::Integer(*integer),
            Self::Text(text) => Value::Text(text.to_string().into()),
            Self::Blob(bytes) => Value::Blob(bytes.to_vec().into()),
        }
    }
}

/// The parameters `$1`, `$2`… of a statement.
macro_rules! values {
    ($($value:expr),* $(,)?) => { [$($crate::store::db::value::Value::from($value)),*] };
}
pub(in crate::store) use values;

pub trait FromValue: Sized {
    fn from_value(value: Value<'static>) -> Option<Self>;
}

/// One row of a result, whose columns are taken from left to right.
#[derive(Debug)]
pub struct Row(std::vec::IntoIter<Value<'static>>);

impl Row {
    pub fn new(values: Vec<Value<'static>>) -> Self {
        Self(values.into_iter())
    }

    pub fn take<T: FromValue>(&mut self) -> Result<T, DbError> {
        let unreadable = || DbError::Damaged(format!("a value that is not a {}", std::any::type_name::<T>()));
        self.0.next().and_then(T::from_value).ok_or_else(unreadable)
    }

    pub fn into_values(self) -> Vec<Value<'static>> {
        self.0.collect()
    }

    pub fn json<T: DeserializeOwned>(&mut self) -> Result<T, DbError> {
        Ok(serde_json::from_str(&self.take::<String>()?)?)
    }

    /// Like [`Self::json`], for JSON that holds a user's settings.
    pub fn settings<T: DeserializeOwned + Serialize>(&mut self) -> Result<T, DbError> {
        parse_settings(&self.take::<String>()?)
    }
}

/// Stores a type as an integer, by a conversion each way.
macro_rules! as_integer {
    ($($type:ty: $to:expr, $from:expr;)*) => {$(
        impl From<$type> for Value<'_> {
            fn from(value: $type) -> Self {
                let to: fn($type) -> i64 = $to;
                Self::Integer(to(value))
            }
        }

        impl FromValue for $type {
            fn from_value(value: Value<'static>) -> Option<Self> {
                let from: fn(i64) -> Option<Self> = $from;
                if let Value::Integer(integer) = value { from(integer) } else { None }
            }
        }
    )*};
}

as_integer! {
    i64: |n| n, Some;
    u16: i64::from, |n| n.try_into().ok();
    u32: i64::from, |n| n.try_into().ok();
    u64: |n| n.try_into().unwrap_or(i64::MAX), |n| n.try_into().ok();
    usize: |n| n.try_into().unwrap_or(i64::MAX), |n| n.try_into().ok();
    bool: i64::from, |n| Some(n != 0);
    Duration: millis, |n| n.try_into().ok().map(Duration::from_millis);
    Timestamp: |time| time.0, |n| Some(Timestamp(n));
    JobId: |id| id.0, |n| Some(JobId(n));
    RequestId: |id| id.0, |n| Some(RequestId(n));
    HostId: |id| id.0, |n| Some(HostId(n));
    QueueId: |id| id.0, |n| Some(QueueId(n));
    WorkerId: |id| id.0, |n| Some(WorkerId(n));
    SeedStamp: |stamp| stamp.0, |n| Some(SeedStamp(n));
    MessageId: |id| id.0, |n| Some(MessageId(n));
}

/// Stores an enum by the name that users know its variants by.
macro_rules! as_name {
    ($($type:ty),*) => {$(
        impl From<$type> for Value<'_> {
            fn from(value: $type) -> Self {
                Self::Text(Cow::Borrowed(value.into()))
            }
        }

        impl FromValue for $type {
            fn from_value(value: Value<'static>) -> Option<Self> {
                String::from_value(value)?.parse().ok()
            }
        }
    )*};
}

as_name!(
    ContentClass,
    RequestKind,
    EventKind,
    JobStatus,
    OmissionReason,
    MessageKind,
    MessageStatus,
    Reason,
    RequestStatus,
    JobKind
);
as_name!(RoleKind);

impl<'a> From<&'a str> for Value<'a> {
    fn from(text: &'a str) -> Self {
        Self::Text(text.into())
    }
}

impl From<String> for Value<'_> {
    fn from(text: String) -> Self {
        Self::Text(text.into())
    }
}

impl FromValue for String {
    fn from_value(value: Value<'static>) -> Option<Self> {
        if let Value::Text(text) = value { Some(text.into_owned()) } else { None }
    }
}

impl FromValue for CanonicalUrl {
    fn from_value(value: Value<'static>) -> Option<Self> {
        String::from_value(value)?.try_into().ok()
    }
}

impl From<Fingerprint> for Value<'_> {
    fn from(fingerprint: Fingerprint) -> Self {
        Self::Blob(fingerprint.0.to_vec().into())
    }
}

impl<'a> From<&'a Fingerprint> for Value<'a> {
    fn from(fingerprint: &'a Fingerprint) -> Self {
        Self::Blob(Cow::Borrowed(&fingerprint.0))
    }
}

impl FromValue for Fingerprint {
    fn from_value(value: Value<'static>) -> Option<Self> {
        if let Value::Blob(bytes) = value { (*bytes).try_into().ok().map(Self) } else { None }
    }
}

impl From<&RedirectChain> for Value<'_> {
    fn from(chain: &RedirectChain) -> Self {
        (!chain.0.is_empty()).then(|| chain.0.iter().map(url::Url::as_str).collect::<Vec<_>>().join("\n")).into()
    }
}

impl FromValue for RedirectChain {
    fn from_value(value: Value<'static>) -> Option<Self> {
        let lines = Option::<String>::from_value(value)?.unwrap_or_default();
        lines.lines().map(|url| url.parse().ok()).collect::<Option<_>>().map(Self)
    }
}

impl<'a> From<&'a [u8]> for Value<'a> {
    fn from(bytes: &'a [u8]) -> Self {
        Self::Blob(bytes.into())
    }
}

impl FromValue for Vec<u8> {
    fn from_value(value: Value<'static>) -> Option<Self> {
        if let Value::Blob(bytes) = value { Some(bytes.into_owned()) } else { None }
    }
}

impl From<&RequestData> for Value<'_> {
    fn from(data: &RequestData) -> Self {
        (!data.is_plain()).then(|| serde_json::json!(data).to_string()).into()
    }
}

impl FromValue for RequestData {
    fn from_value(value: Value<'static>) -> Option<Self> {
        Option::<String>::from_value(value)?.map_or(Some(Self::default()), |json| serde_json::from_str(&json).ok())
    }
}

impl From<&RequestMeta> for Value<'_> {
    fn from(meta: &RequestMeta) -> Self {
        serde_json::json!(meta).to_string().into()
    }
}

impl FromValue for Arc<RequestMeta> {
    fn from_value(value: Value<'static>) -> Option<Self> {
        serde_json::from_str(&String::from_value(value)?).ok()
    }
}

impl<'a, T: Into<Value<'a>>> From<Option<T>> for Value<'a> {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}

impl<T: FromValue> FromValue for Option<T> {
    fn from_value(value: Value<'static>) -> Option<Self> {
        if value == Value::Null { Some(None) } else { T::from_value(value).map(Some) }
    }
}
