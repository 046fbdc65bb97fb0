//! The integer ids of stored rows.

/// Declares the integer id of one kind of row, so that ids of different kinds cannot be mixed up.
macro_rules! id {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize)]
        #[derive(schemars::JsonSchema)]
        #[schemars(inline)]
        pub struct $name(pub i64);

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                self.0.fmt(f)
            }
        }
    };
}

id!(
    /// One run of a source.
    JobId
);
id!(
    /// One thing to fetch in a job.
    RequestId
);
id!(
    /// The unit of politeness and of leasing.
    HostId
);
id!(
    /// One job's requests to one origin.
    QueueId
);
id!(
    /// One worker, from when it joins a store until it leaves. An id is never reused.
    WorkerId
);
id!(
    /// One notification to one destination.
    MessageId
);
