//! Sends the messages in the store's outbox, each at least once.
//!
//! On each tick, the [`Sender`] claims the messages that are due and hands each to a [`Transport`], which makes one
//! attempt by SMTP, a webhook, a command or writing a feed. A later tick records the result, and the store decides
//! whether and when to try again. A message counts as sent only once the other side has confirmed it, so a crash may
//! repeat a message but cannot lose one.

mod encoded_word;
mod quota;
mod redirect;
mod sender;
mod smtp;
mod smtp_login;
mod smtp_stream;
mod token;
mod transport;
mod webhook;

pub use sender::Sender;
pub use transport::Transport;
pub use webhook::ping;
