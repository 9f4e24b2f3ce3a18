//! What each product can do. ACL has no query for most of it.

/// A family of SoCs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Product {
    /// A2 and A3, which are alike in all that matters here.
    A2,
    Ascend950,
    /// The 310P, the 310B, the first 910 and anything unknown, which get only the basics.
    Basic,
}

impl Product {
    pub(crate) fn of(soc: &str) -> Self {
        // Plain `Ascend910B` is the first generation. A2 has a digit after it.
        let is_a2 =
            soc.strip_prefix("Ascend910B").is_some_and(|rest| rest.starts_with(char::is_numeric));
        if is_a2 || soc.starts_with("Ascend910_93") {
            Self::A2
        } else if soc.starts_with("Ascend950") {
            Self::Ascend950
        } else {
            Self::Basic
        }
    }

    /// Whether it has separate vector cores, host registration and batch copies, and
    /// reaches a peer's ordinary memory. A 310P reaches only what was allocated for that.
    pub(crate) fn is_recent(self) -> bool {
        self != Self::Basic
    }
}

/// Whether a SoC has ACL's graphs. The 310B and the first 910 do not.
pub(crate) fn can_capture(soc: &str) -> bool {
    Product::of(soc).is_recent() || soc.starts_with("Ascend310P")
}

/// The emulator adds this to the name of the SoC that it imitates.
pub(crate) fn is_emulated(soc: &str) -> bool {
    soc.ends_with("-emulator")
}

/// The size of this machine's pages, which is 64 KiB on some Arm servers.
pub(crate) fn host_page_size() -> usize {
    #[cfg(unix)]
    // SAFETY: `sysconf` has no preconditions.
    if let Ok(size) = usize::try_from(unsafe { libc::sysconf(libc::_SC_PAGESIZE) }) {
        return size;
    }
    4096
}

/// Whether this machine's kernel can pin any memory. Up to Linux 5.10, only ACL's own is safe.
pub(crate) fn host_can_register() -> bool {
    std::fs::read_to_string("/proc/sys/kernel/osrelease")
        .is_ok_and(|release| is_after_5_10(&release))
}

fn is_after_5_10(release: &str) -> bool {
    let mut numbers =
        release.split(|c: char| !c.is_ascii_digit()).map(|part| part.parse::<u32>().ok());
    (numbers.next().flatten(), numbers.next().flatten()) > (Some(5), Some(10))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn products_are_told_apart_by_their_soc() {
        for soc in ["Ascend910B1", "Ascend910B2C", "Ascend910B4-1", "Ascend910_9391"] {
            assert_eq!(Product::of(soc), Product::A2, "{soc}");
            assert!(!is_emulated(soc) && can_capture(soc), "{soc}");
        }
        for soc in ["Ascend910B", "Ascend910ProB", "Ascend310P3", "Ascend310B1", ""] {
            assert_eq!(Product::of(soc), Product::Basic, "{soc}");
            assert_eq!(can_capture(soc), soc == "Ascend310P3", "{soc}");
        }
        assert_eq!(Product::of("Ascend950PR_9599"), Product::Ascend950);
    }

    #[test]
    fn old_and_unreadable_kernels_do_not_register() {
        for release in ["4.19.90-vhulk2211.aarch64", "5.4.0", "5.10.0-60.oe2203\n", "", "linux"] {
            assert!(!is_after_5_10(release), "{release}");
        }
        for release in ["5.11.0", "5.15.0-91-generic\n", "6.1"] {
            assert!(is_after_5_10(release), "{release}");
        }
    }
}
