//! Optional features, and how a device provides each.

use std::fmt;

use crate::error::Error;

/// How a device provides a [`Feature`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Support {
    /// The driver does it.
    Native,
    /// The layer gives the same result by other means.
    Emulated,
    /// Calls that need it answer [`Unsupported`](crate::ErrorKind::Unsupported).
    #[default]
    Unsupported,
}

impl Support {
    /// `Native` if the condition holds, otherwise `Unsupported`.
    pub fn native_if(condition: bool) -> Self {
        if condition { Self::Native } else { Self::Unsupported }
    }

    /// The name in `hal devices`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Native => "native",
            Self::Emulated => "emulated",
            Self::Unsupported => "unsupported",
        }
    }
}

macro_rules! features {
    ($($(#[$doc:meta])* $variant:ident = $name:literal, emulable: $emulable:literal;)*) => {
        /// Something that not every driver does.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum Feature {
            $($(#[$doc])* $variant,)*
        }

        impl Feature {
            /// Every feature.
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// The name in `hal devices`.
            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }

            fn is_emulable(self) -> bool {
                match self { $(Self::$variant => $emulable,)* }
            }
        }
    };
}

features! {
    /// The time between two events.
    EventTiming = "event_timing", emulable: false;
    /// Stream priorities. Emulated, they are accepted and all streams rank alike.
    StreamPriorities = "stream_priorities", emulable: true;
    /// Host functions in stream order.
    HostCallbacks = "host_callbacks", emulable: true;
    /// Waiting on the host with a timeout. Emulated by polling.
    TimedHostWait = "timed_host_wait", emulable: true;
    /// A stream's wait for an event, with a timeout.
    TimedStreamWait = "timed_stream_wait", emulable: true;
    /// A limit on one launch's run time.
    OperationTimeout = "operation_timeout", emulable: true;
    /// Choosing the page size of an allocation.
    HugePages = "huge_pages", emulable: false;
    /// A pool that grows by mapping more of one address range.
    GrowInPlace = "grow_in_place", emulable: false;
    /// Host memory that the device copies from without staging.
    PinnedMemory = "pinned_memory", emulable: true;
    /// Making the user's own host memory pinned.
    HostRegistration = "host_registration", emulable: true;
    /// Kernels that use registered host memory in place. Without it they get a staged copy.
    ZeroCopyMapping = "zero_copy_mapping", emulable: false;
    /// Memory that both the host and kernels use.
    ManagedMemory = "managed_memory", emulable: true;
    /// Moving managed memory ahead of its use.
    Prefetch = "prefetch", emulable: true;
    /// Asking what a raw pointer is. Emulated, only this layer's memory is known.
    PointerQuery = "pointer_query", emulable: true;
    /// 2-D copies.
    PitchedCopy = "pitched_copy", emulable: true;
    /// Many copies in one command.
    BatchCopy = "batch_copy", emulable: true;
    /// Copies between two devices.
    PeerCopy = "peer_copy", emulable: true;
    /// A module's named variables.
    DeviceVariables = "device_variables", emulable: true;
    /// Constants that specialise a module.
    Constants = "constants", emulable: false;
    /// 1-D grids with more groups than [`Limits::max_groups`](crate::Limits::max_groups).
    LargeGrids = "large_grids", emulable: true;
    /// 16-bit floats in kernels.
    F16 = "f16", emulable: false;
    /// Brain floats in kernels.
    Bf16 = "bf16", emulable: false;
    /// 64-bit floats in kernels.
    F64 = "f64", emulable: false;
    /// 64-bit integers in kernels.
    I64 = "i64", emulable: false;
    /// Kernels treat NaN, the infinities and negative zero as IEEE 754 says.
    NonFiniteFloats = "non_finite_floats", emulable: false;
    /// Kernels keep subnormal `f32` values rather than flush them to zero.
    Subnormals = "subnormals", emulable: false;
    /// WGSL's subgroup functions.
    Subgroups = "subgroups", emulable: false;
    /// Atomic operations on `f32` in WGSL.
    FloatAtomics = "float_atomics", emulable: false;
    /// Atomic operations on 64-bit integers in WGSL.
    I64Atomics = "i64_atomics", emulable: false;
    /// Replaying a [graph](crate::Graph). Emulated, the backend gets its commands one by one.
    Graphs = "graphs", emulable: true;
    /// Launches whose group counts are in memory. Emulated, a worker reads them back first.
    IndirectLaunch = "indirect_launch", emulable: true;
}

impl Error {
    /// Sets [`Self::feature`].
    pub fn with_feature(self, feature: Feature) -> Self {
        self.with_feature_name(feature.name())
    }

    /// The feature that a kernel needs and the device lacks. A kernel that lacks only
    /// [`Feature::F16`] runs on its module's [fallback](crate::ModuleSource::fallback) instead, so
    /// a backend reports any other missing feature first.
    pub fn feature(&self) -> Option<Feature> {
        let name = self.feature_name()?;
        Feature::ALL.iter().copied().find(|feature| feature.name() == name)
    }
}

/// What a fault in queued work takes with it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum FaultScope {
    /// Its stream. Other streams go on.
    #[default]
    Stream,
    /// The device, which is then lost.
    Device,
}

impl FaultScope {
    /// The name in `hal devices`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Stream => "stream",
            Self::Device => "device",
        }
    }
}

impl fmt::Display for Support {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl fmt::Display for Feature {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl fmt::Display for FaultScope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// The [`Support`] of every [`Feature`] on one device.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Capabilities {
    support: [Support; Feature::ALL.len()],
    /// What a fault in queued work takes with it.
    pub fault_scope: FaultScope,
}

impl Capabilities {
    /// How the device provides `feature`.
    pub fn get(&self, feature: Feature) -> Support {
        self.support[feature as usize]
    }

    /// Whether `feature` works, natively or not.
    pub fn has(&self, feature: Feature) -> bool {
        self.get(feature) != Support::Unsupported
    }

    /// Whether the driver does `feature` itself.
    pub fn is_native(&self, feature: Feature) -> bool {
        self.get(feature) == Support::Native
    }

    /// Declares how the device provides `feature`.
    pub fn set(&mut self, feature: Feature, support: Support) {
        self.support[feature as usize] = support;
    }

    /// Every feature with its support.
    pub fn iter(&self) -> impl Iterator<Item = (Feature, Support)> + '_ {
        Feature::ALL.iter().copied().zip(self.support)
    }

    pub(crate) fn add_emulations(&mut self) {
        for &feature in Feature::ALL {
            if feature.is_emulable() && !self.has(feature) {
                self.set(feature, Support::Emulated);
            }
        }
    }
}

impl fmt::Debug for Capabilities {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.iter()).entry(&"fault_scope", &self.fault_scope).finish()
    }
}
