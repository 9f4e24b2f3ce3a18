//! The rules that a backend must keep. `docs/contract.md` is made from this file.

use std::fmt;

macro_rules! contract {
    ($($section:literal { $($rule:ident = $number:literal $text:literal;)* })*) => {
        /// One rule of the contract. Its number never changes.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum Rule {
            $($(#[doc = $text] $rule,)*)*
        }

        impl Rule {
            /// Every rule, in order.
            pub const ALL: &[Self] = &[$($(Self::$rule,)*)*];

            /// The section's heading, the number and the text.
            fn entry(self) -> (&'static str, &'static str, &'static str) {
                match self { $($(Self::$rule => ($section, $number, $text),)*)* }
            }
        }
    };
}

contract! {
    "Devices" {
        Identity = "1.1" "A device opens as it was listed, and can be opened again while it is open.";
        Limits = "1.2" "Every reported limit can be reached. A request past one is refused as too large.";
        Capabilities = "1.3" "A claimed feature works. One that is not claimed answers `Unsupported`.";
        AnyThread = "1.4" "Any thread can make any call, with no set-up and in any order.";
        CleanExit = "1.5" "Handles can be dropped in any order with work in flight, and the process then exits cleanly.";
        Wrappers = "1.6" "Where a device claims graphs or indirect launches and then answers `Unsupported`, as an older wrapper does, they are emulated with the same results.";
    }
    "Memory" {
        Disjoint = "2.1" "Live allocations never overlap, and keep their contents whatever is allocated, freed or trimmed beside them.";
        Alignment = "2.2" "An allocation has the size, kind and alignment that was asked for.";
        WideOffsets = "2.3" "Offsets and sizes never wrap, up to the largest allocation.";
        OutOfMemory = "2.4" "A request without room gives `OutOfMemory` with its size, and the device stays usable.";
        Release = "2.5" "Memory goes back to the driver once it is dropped, idle and trimmed, and the accounts say so.";
        HostMemory = "2.6" "The host and the device see each other's writes to pinned, managed and registered memory.";
        Pages = "2.7" "Page and bandwidth wishes change no result. Only `HugeOnly` may be refused.";
        PointerQuery = "2.8" "A pointer into an allocation is known by its kind, device and allocation.";
        Pool = "2.9" "Pooled memory is reused in stream order, and every part of it works as a new allocation does.";
        Allocators = "2.10" "A user's allocator serves the device or stream that it is set on, and gets every block back.";
        Storage = "2.11" "Views of storage stay valid whatever happens to the storage. External memory is released once, after its last use.";
    }
    "Copies and fills" {
        Copy = "3.1" "A copy moves exactly its bytes, in any direction, at any offset and length.";
        Fill = "3.2" "A fill repeats its pattern over exactly its bytes, at any offset and length.";
        Pitch = "3.3" "A 2-D copy follows both pitches, and leaves the gaps between rows alone.";
        Batch = "3.4" "A batch has the result of its copies in turn. With a bad entry, nothing is copied.";
        Overlap = "3.5" "When source and destination overlap, the destination gets the source's old contents.";
        Staging = "3.6" "A write from a slice delivers the bytes that the slice held during the call.";
    }
    "Order" {
        InOrder = "4.1" "Each command on a stream sees the effects of all commands before it.";
        StreamWait = "4.2" "Work behind a wait starts only after the awaited work has ended.";
        Hazards = "4.3" "Conflicting uses of memory take effect in the order of their calls, on any streams.";
        DropInFlight = "4.4" "Work keeps its memory and its kernel until it ends, even if they are dropped.";
        Progress = "4.5" "Queued work runs without any further call.";
        BackPressure = "4.6" "Any amount of work can be queued. The producer is slowed, and memory stays bounded.";
        Callbacks = "4.7" "A callback runs after the work before it and before the work after it, and holds no other stream.";
        StreamOptions = "4.8" "Priorities and other stream options change no result.";
        Flush = "4.9" "A flush starts the work queued so far. It waits for none of it, and changes no result.";
    }
    "Events and time" {
        Completion = "5.1" "A query, a wait or a future reports work as done only when its writes are visible.";
        EventScope = "5.2" "An event stands for the work before its latest recording, and outlives its stream.";
        Elapsed = "5.3" "The time between two events covers the work between them, in the right unit.";
        Timeout = "5.4" "A host wait that times out says so, and the work can be waited for again.";
        Expiry = "5.5" "An expired stream wait or operation limit fails the stream. One that is met changes nothing.";
        Downloads = "5.6" "A download that returns a future never blocks its caller. It gives what the buffer held at its place in the stream, or that work's failure.";
        TryAccess = "5.7" "`try_read` and `try_write` never wait. They give a guard once all conflicting work has ended, and not before.";
        WaitAny = "5.8" "A wait for several events returns once any of them has ended, with the index of one that has.";
    }
    "Kernels" {
        Grid = "6.1" "Each item of a grid runs exactly once, with its own coordinates, also when the grid is split.";
        Binding = "6.2" "A kernel sees exactly its views, at any element-aligned offset, and knows their lengths.";
        Values = "6.3" "Each launch sees its own by-value arguments, as many as the limits allow, bit for bit.";
        Aliasing = "6.4" "Inputs may overlap, an in-place output may be its input, and neighbours in one allocation may be read and written.";
        Groups = "6.5" "Groups have the size and the shared memory that the launch asks for.";
        Compile = "6.6" "Code that does not build or lacks a kernel gives `Compile` with a log, and the device stays usable.";
        Constants = "6.7" "Each set of constants gives its own build, and a module is built once per device.";
        Variables = "6.8" "Each load of a module has its own variables, shared by its kernels and by copies.";
        Floats = "6.9" "Kernels treat special floats as IEEE 754 says, unless the capabilities declare otherwise.";
    }
    "Failure" {
        Sticky = "7.1" "Failed work is reported by its stream and by every later event, with its cause, to every kind of wait, query and future.";
        Spread = "7.2" "A failure reaches whatever reads the failed result or waits for it, and nothing else within the fault scope.";
        Refusal = "7.3" "A call that the driver refuses gives a typed error, and never a hang, a leak or wrong data.";
        DeviceLoss = "7.4" "After the loss of a device every call says so, drops are safe, and it can be opened again.";
        Renewal = "7.5" "A failed stream that is renewed takes work again, with its options and its allocator. Its earlier events and results stay failed.";
    }
    "Between devices" {
        PeerCopy = "8.1" "Copies between any two devices are exact and in stream order, and do not block the caller.";
        PeerWait = "8.2" "A stream can wait for another device's event, and fails if that event fails.";
    }
    "Whole programs" {
        Sequential = "9.1" "Any program has the result that its calls would have one after another.";
    }
    "WGSL" {
        Shaders = "10.1" "A standard shader runs unchanged. Each entry point is a kernel whose parameters are the bindings that it uses, in the order of group and binding.";
        Layout = "10.2" "Memory has WGSL's layout, a store leaves padding alone, and a run-time array has the whole elements of its view.";
        Uniforms = "10.3" "A uniform takes a value of any size or a buffer, with the same result.";
        Overrides = "10.4" "A module's constants set its overrides, also those that size groups and arrays.";
        ZeroedVariables = "10.5" "Workgroup, private and local variables start as zeros.";
        Barriers = "10.6" "A barrier holds the whole group and makes its writes visible, also in loops and calls. An atomic operation is indivisible.";
        Arithmetic = "10.7" "Integer division, overflow, shifts and conversions have WGSL's results for every operand.";
        HalfFloats = "10.8" "`f16` works on every device, and a store of one changes only its 16 bits.";
        OptionalFeatures = "10.9" "A shader that needs an optional feature works where that is claimed, and is refused with the feature's name elsewhere.";
        OutOfBounds = "10.10" "A load out of bounds gives zero, or in the dialect the last element. A store out of bounds is dropped, and no shader writes an input.";
        DivergentBarriers = "10.11" "A barrier that only a part of a group may reach is refused, with its file, line and column.";
        CheckedMode = "10.12" "In checked mode an access out of bounds fails the launch, naming the kernel, the variable, the index and the line.";
        Dialect = "10.13" "The dialect of WGSL runs wherever the standard form does.";
    }
    "The choice of code" {
        CodePaths = "11.1" "Each kernel gets the first code path that it has: a library, the backend's own code, WGSL, or the host. It says which, and a launch on the host is counted.";
        ForcedPaths = "11.2" "A module can force a code path or refuse one, and gets the host only if it asks. A kernel that is left with no code path is `Unsupported`.";
    }
    "Graphs" {
        Recording = "12.1" "Recording runs nothing. A call that is refused or cannot be recorded gives a typed error, and leaves the recording usable.";
        Replay = "12.2" "Each replay has the result that the recorded calls would have at that time, on whatever code path their kernels run.";
        ReplayOrder = "12.3" "A replay is ordered against other work as its calls would be, on any stream of its device and from any thread.";
        GraphLifetime = "12.4" "A graph keeps its buffers and kernels. A replay keeps them until it ends, even if the graph is dropped, and then they are released.";
        Rebinding = "12.5" "A new buffer, value or grid holds for every later replay, and for no earlier one. A use of a slot's whole view takes the new view's length.";
        RebindingChecks = "12.6" "A rebinding has the checks of the recorded calls. One that is refused changes nothing.";
        Temporaries = "12.7" "A graph's temporaries share one block. Each keeps its contents while it lives, whatever other replays run.";
        GraphFailure = "12.8" "A failure in a replay fails its results, and names the command if the driver says which. The graph stays usable.";
    }
    "Indirect launches" {
        Indirect = "13.1" "An indirect launch runs the groups that its buffer holds at its place in the stream, and never blocks its caller.";
        IndirectLimits = "13.2" "A count past its limit runs nothing, and fails the stream with `TooLarge`. Otherwise a count of 0 runs nothing and succeeds.";
    }
    "Host tasks" {
        HostTasks = "14.1" "A host task gets exactly its buffers, in any kind of memory, and is ordered like a command with the uses that it declares.";
        TaskFailure = "14.2" "A host task's error or panic fails its stream and its outputs. It does not run if earlier work or an input has failed.";
    }
    "Ranges and profiles" {
        Ranges = "15.1" "Ranges and profiles change no result.";
        Profiles = "15.2" "A profile counts each launch and each range, also in a replay, with the time that its work took on the device. A replay is a range with its graph's label.";
    }
}

impl Rule {
    /// The number, such as `3.1`.
    pub fn number(self) -> &'static str {
        self.entry().1
    }

    /// What it demands.
    pub fn text(self) -> &'static str {
        self.entry().2
    }
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "rule {}: {}", self.number(), self.text())
    }
}

#[cfg(test)]
const PREFACE: &str = "\
# The contract

Every backend keeps these rules, as seen through the safe handles. Each case of the
[conformance suite](conformance.md) names the rules that it checks, and a failure quotes them.
`hal conformance --list` shows which case checks which.

This page is made from `conformance/src/contract.rs`. After a change there, run
`HAL_UPDATE_DOCS=1 cargo test -p hal-conformance --lib`.
";

/// The whole contract as a Markdown page.
#[cfg(test)]
fn contract_markdown() -> String {
    let mut page = PREFACE.to_owned();
    for (index, section) in Rule::ALL.chunk_by(|a, b| a.entry().0 == b.entry().0).enumerate() {
        page += &format!("\n## {}. {}\n\n", index + 1, section[0].entry().0);
        page.extend(
            section.iter().map(|rule| format!("- **{}** {}\n", rule.number(), rule.text())),
        );
    }
    page
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_page_matches_the_rules() -> std::io::Result<()> {
        let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/contract.md");
        if std::env::var_os("HAL_UPDATE_DOCS").is_some() {
            std::fs::write(path, contract_markdown())?;
        }
        assert_eq!(std::fs::read_to_string(path)?.replace('\r', ""), contract_markdown());
        Ok(())
    }

    #[test]
    fn rules_are_numbered_in_order() {
        let sections = Rule::ALL.chunk_by(|a, b| a.entry().0 == b.entry().0);
        for (section, rules) in (1..).zip(sections) {
            for (place, rule) in (1..).zip(rules) {
                assert_eq!(rule.number(), format!("{section}.{place}"));
            }
        }
    }
}
