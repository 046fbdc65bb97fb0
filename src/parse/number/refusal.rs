//! The reasons for not reading a text as a number.

/// Why a text was not read as a number, and what its user can do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error("it holds no number; if such a value is normal, match it with `null_if`")]
    NoNumber,
    #[error("it holds more than one number; take one with `regex`")]
    SeveralNumbers,
    #[error("its digits are not grouped like a single number; take one number with `regex`")]
    BadGrouping,
    #[error("its digits do not fit `decimal = \"{0}\"`; change or remove that")]
    OtherDecimal(char),
    #[error("its \"{0}\" could be a decimal mark or a thousands separator; set `decimal` to \".\" or \",\"")]
    Ambiguous(char),
    #[error(
        "a word beside its digits may change the amount; read it as text, or match that word outside the group of a \
         `regex`"
    )]
    Multiplied,
    #[error("its {0} may mean that it is negative; read it as text, or take the digits with `regex`")]
    UnclearSign(&'static str),
    #[error(
        "its `regex` takes only part of the number; let it match all the digits, and any word that multiplies them"
    )]
    Cut,
    #[error("it is too large to be kept exactly; read it as text")]
    TooLarge,
}
