//! What ranks tell each other, as bytes: a kind, a detail, the length of a text, the text and data.

use hal_core::{Error, ErrorKind, Result};

/// The kinds that a farewell keeps. Any other arrives as the first.
const KINDS: [ErrorKind; 3] =
    [ErrorKind::Execution, ErrorKind::Timeout, ErrorKind::InvalidArgument];

pub(crate) enum Note<'a> {
    /// The sender has arrived with its input. `call` describes what it wants to do.
    Ready {
        is_pair: bool,
        call: &'a str,
        data: &'a [u8],
    },
    /// The sender cannot take part in this call, and goes on to its next.
    Failed {
        is_pair: bool,
        cause: &'a str,
    },
    /// The sender has seen that all are ready, and will not give up now.
    Go,
    Data(&'a [u8]),
    /// The sender's communicator is broken.
    Farewell(&'a Error),
}

impl<'a> Note<'a> {
    pub(crate) fn encode(&self) -> Vec<u8> {
        let (kind, detail, text, data): (u8, u8, &str, &[u8]) = match *self {
            Self::Ready { is_pair, call, data } => (0, is_pair.into(), call, data),
            Self::Failed { is_pair, cause } => (1, is_pair.into(), cause, &[]),
            Self::Go => (2, 0, "", &[]),
            Self::Data(data) => (3, 0, "", data),
            Self::Farewell(cause) => {
                let kind = KINDS.iter().position(|kind| *kind == cause.kind());
                (4, kind.unwrap_or(0) as u8, cause.message(), &[])
            }
        };
        [&[kind, detail][..], &(text.len() as u64).to_le_bytes(), text.as_bytes(), data].concat()
    }

    /// A farewell becomes the error that it carries.
    pub(crate) fn decode(sender: usize, bytes: &'a [u8]) -> Result<Self> {
        let split = || {
            let (&[kind, detail], rest) = bytes.split_first_chunk()?;
            let (len, rest) = rest.split_first_chunk()?;
            let (text, data) = rest.split_at_checked(u64::from_le_bytes(*len).try_into().ok()?)?;
            Some((kind, detail, str::from_utf8(text).ok()?, data))
        };
        match split() {
            Some((0, pair, call, data)) => Ok(Self::Ready { is_pair: pair != 0, call, data }),
            Some((1, pair, cause, _)) => Ok(Self::Failed { is_pair: pair != 0, cause }),
            Some((2, ..)) => Ok(Self::Go),
            Some((3, _, _, data)) => Ok(Self::Data(data)),
            Some((4, kind, cause, _)) => {
                let kind = KINDS.get(usize::from(kind)).unwrap_or(&KINDS[0]);
                Err(Error::new(*kind, format!("rank {sender} gave up: {cause}")))
            }
            _ => Err(Self::unexpected(sender)),
        }
    }

    pub(crate) fn unexpected(sender: usize) -> Error {
        Error::new(ErrorKind::Driver, format!("rank {sender} sent a note that makes no sense here"))
    }
}
