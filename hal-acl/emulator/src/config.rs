//! The emulated product, chosen once per process by environment variables.

use std::env::VarError;
use std::ffi::CStr;
use std::sync::LazyLock;
use std::time::Duration;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Profile {
    A2,
    Ascend310P,
    /// A 310P that also lacks what only the 310B does, such as capture.
    Ascend310B,
    /// An A2 under CANN 8.1.
    Cann81,
    /// An A2 under CANN 8.5.
    Cann85,
}

/// A release of CANN.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Release {
    V8_1,
    V8_5,
    V9_1,
}

impl Profile {
    pub(crate) fn chosen() -> Result<Self, String> {
        match variable("PROFILE").map(|name| name.to_lowercase()).as_deref() {
            None | Some("a2") => Ok(Self::A2),
            Some("310p") => Ok(Self::Ascend310P),
            Some("310b") => Ok(Self::Ascend310B),
            Some("8.1") => Ok(Self::Cann81),
            Some("8.5") => Ok(Self::Cann85),
            Some(other) => {
                Err(format!("ACL_EMULATOR_PROFILE is {other:?}, not a2, 310p, 310b, 8.1 or 8.5"))
            }
        }
    }

    pub(crate) fn release(self) -> Release {
        match self {
            Self::Cann81 => Release::V8_1,
            Self::Cann85 => Release::V8_5,
            Self::A2 | Self::Ascend310P | Self::Ascend310B => Release::V9_1,
        }
    }
}

pub(crate) struct Config {
    pub(crate) profile: Profile,
    pub(crate) soc_name: &'static CStr,
    /// The driver's number for each device that the process sees.
    pub(crate) devices: Vec<usize>,
    /// Bytes on each device, and also the most pinned host memory.
    pub(crate) memory: usize,
    pub(crate) streams: usize,
    pub(crate) events: usize,
    /// How long a task lies queued when nobody waits for it.
    pub(crate) delay: Duration,
    /// The unit of kernel timeouts, in microseconds.
    pub(crate) tick: u64,
    pub(crate) check_leaks: bool,
    /// How long HCCL waits for the other ranks, in an operation and in its set-up.
    pub(crate) hccl_timeout: Duration,
    pub(crate) hccl_connect_timeout: Duration,
    /// What was wrong with the variables. `aclInit` fails with it.
    pub(crate) problems: Vec<String>,
}

pub(crate) static CONFIG: LazyLock<Config> = LazyLock::new(read);

/// Whether the 310P's limits apply, as they do to the 310B.
pub(crate) fn is_310p() -> bool {
    matches!(CONFIG.profile, Profile::Ascend310P | Profile::Ascend310B)
}

pub(crate) fn release() -> Release {
    CONFIG.profile.release()
}

/// The devices that `ASCEND_RT_VISIBLE_DEVICES` chooses among `count`. The list ends at the first
/// entry that names none, and a list that does not ascend hides them all.
fn visible_devices(count: usize) -> Vec<usize> {
    let Some(list) = std::env::var_os("ASCEND_RT_VISIBLE_DEVICES") else {
        return (0..count).collect();
    };
    let device = |entry: &str| entry.parse().ok().filter(|number| *number < count);
    let chosen: Vec<_> = list.to_string_lossy().split(',').map_while(device).collect();
    if chosen.is_sorted_by(|earlier, later| earlier < later) { chosen } else { Vec::new() }
}

fn variable(name: &str) -> Option<String> {
    let value = std::env::var_os(format!("ACL_EMULATOR_{name}"))?;
    (!value.is_empty()).then(|| value.to_string_lossy().trim().to_owned())
}

fn parse_number(text: &str) -> Option<usize> {
    let units = [("KiB", 1 << 10), ("MiB", 1 << 20), ("GiB", 1 << 30), ("", 1)];
    units.iter().find_map(|(suffix, unit)| {
        text.strip_suffix(suffix)?.trim().parse::<usize>().ok()?.checked_mul(*unit)
    })
}

fn seconds(variable: Result<String, VarError>, default: u64) -> Duration {
    Duration::from_secs(variable.ok().and_then(|text| text.parse().ok()).unwrap_or(default))
}

fn read() -> Config {
    let mut problems = Vec::new();
    let profile = Profile::chosen().unwrap_or_else(|problem| {
        problems.push(problem);
        Profile::A2
    });
    let mut number = |name, default, least: usize, most: usize| {
        let Some(text) = variable(name) else { return default };
        parse_number(&text).filter(|value| (least..=most).contains(value)).unwrap_or_else(|| {
            problems.push(format!(
                "ACL_EMULATOR_{name} is {text:?}, not a number from {least} to {most}"
            ));
            default
        })
    };
    let (soc_name, streams, events, tick) = match profile {
        Profile::Ascend310P => (c"Ascend310P3-emulator", 1024, 1023, 2_153_543),
        Profile::Ascend310B => (c"Ascend310B1-emulator", 1024, 1023, 2_153_543),
        _ => (c"Ascend910B4-emulator", 1984, 65536, 4_295_275),
    };
    Config {
        profile,
        soc_name,
        streams,
        devices: visible_devices(number("DEVICES", 2, 0, 64)),
        memory: number("MEMORY", 8 << 30, 1, 1 << 40),
        events: number("EVENTS", events, 1, 1 << 20),
        delay: Duration::from_micros(number("DELAY_US", 1000, 0, 3_600_000_000) as u64),
        tick: number("TICK_US", tick, 1, 60_000_000) as u64,
        check_leaks: number("CHECK_LEAKS", 0, 0, 1) == 1,
        hccl_timeout: seconds(std::env::var("HCCL_EXEC_TIMEOUT"), 1836),
        hccl_connect_timeout: seconds(std::env::var("HCCL_CONNECT_TIMEOUT"), 120),
        problems,
    }
}
