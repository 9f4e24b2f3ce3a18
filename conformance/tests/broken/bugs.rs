//! The bugs, each with the rule that it breaks.

use hal_conformance::Rule;

macro_rules! bugs {
    ($($bug:ident breaks $rule:ident $(in $case:literal)?;)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub(crate) enum Bug {
            /// The control: the wrapper alone.
            None,
            $($bug,)*
        }

        /// Each bug with its rule, and the case that must catch it if not just any will do.
        pub(crate) const BUGS: &[(Bug, Rule, Option<&str>)] =
            &[$((Bug::$bug, Rule::$rule, [$(Some($case),)? None][0])),*];
    };
}

bugs! {
    GroupLimitIsOverstated breaks Limits;
    TimingIsOnlyClaimed breaks Capabilities;

    BlocksOverlap breaks Disjoint;
    AlignmentIsIgnored breaks Alignment;
    ManagedMemoryIsDeviceMemory breaks Alignment;
    OffsetHas32Bits breaks WideOffsets;
    OutOfMemoryHasNoKind breaks OutOfMemory;
    SegmentsAreNeverFreed breaks Release;
    RegistrationMakesACopy breaks HostMemory;

    CopyRoundsLengthUp breaks Copy;
    CopyRoundsLengthDown breaks Copy;
    CopyRoundsOffset breaks Copy;
    CopyDropsLastChunk breaks Copy;
    FillRoundsLengthUp breaks Fill;
    FillRepeatsOneByte breaks Fill;
    FillPatternHas8Bytes breaks Fill;
    PitchedCopyIsOnlyClaimed breaks Pitch;
    PitchIsIgnored breaks Pitch;
    LastRowIsDropped breaks Pitch;
    RowGapsAreOverwritten breaks Pitch;
    LongBatchIsCut breaks Batch;
    BatchUsesFirstSize breaks Batch;

    UploadOvertakes breaks InOrder;
    StreamWaitDoesNothing breaks StreamWait;
    BatchIsNeverFlushed breaks Progress;
    QueryNeedsAWait breaks Progress;

    QueryCompletesEarly breaks Completion;
    HostWaitReturnsEarly breaks Completion;
    EventMissesLastCommand breaks Completion;
    ElapsedTimeIsTooShort breaks Elapsed;
    ElapsedTimeIsTooLong breaks Elapsed;
    TimeoutIsIgnored breaks Timeout;
    TimeoutCountsAsSuccess breaks Timeout;
    TimeLimitIsIgnored breaks Expiry;

    LastGroupRunsWhole breaks Grid;
    PartialGroupIsDropped breaks Grid;
    ThirdAxisIsIgnored breaks Grid;
    SplitGridRestarts breaks Grid;
    BindingRoundsOffset breaks Binding;
    BindingRoundsLength breaks Binding;
    AbsentBufferKeepsNeighbour breaks Binding;
    ValuesHave128Bytes breaks Values;
    ValuesAreStale breaks Values;
    GroupSizeIsIgnored breaks Groups;
    MissingKernelLoads breaks Compile;
    CompileLogIsLost breaks Compile;
    BuildCacheIgnoresConstants breaks Constants;
    LoadsShareVariables breaks Variables;

    FaultIsSwallowed breaks Sticky;
    QueryHidesFaults breaks Sticky;
    FaultBlamesLastCommand breaks Spread;
    FaultTakesEveryStream breaks Spread;

    // These show only at a limit or past a threshold.
    ValuesHave1024Bytes breaks Values in "limit::most_value_bytes";
    OnlyEightBuffersAreBound breaks Binding in "limit::most_buffers";
    ValuesAndBuffersShareTheirRoom breaks Values in "limit::most_buffers_and_values_at_once";
    GroupDepthIsClamped breaks Groups in "limit::largest_group_on_each_axis";
    SecondAxisHas16Bits breaks Grid in "limit::many_groups_on_each_axis";
    ItemCountHas32Bits breaks Grid in "limit::longest_grid_on_each_axis";
    SharedMemoryHas48Kibibytes breaks Groups in "limit::every_shared_byte";
    BindingLengthHas32Bits breaks Binding in "limit::largest_binding";
    AllocationLimitIsOverstated breaks Limits in "limit::largest_allocation";
    QueueHolds1000Commands breaks BackPressure in "limit::full_queue";

    PitchHas16Bits breaks Pitch in "size::long_pitches";
    PitchHas32Bits breaks Pitch in "size::far_rows";
    RowCountHas16Bits breaks Pitch in "size::tall_rows";
    RowWidthHas16Bits breaks Pitch in "size::wide_rows";
    CopyLengthHas24Bits breaks Copy in "size::lengths_past_24_bits";
    StagingHolds32Mebibytes breaks Copy in "size::transfers_of_64_mebibytes";
    CopyOfOneWholeChunkIsLost breaks Copy in "size::copies_around_powers_of_two";
    BatchEntrySizeHas16Bits breaks Batch in "size::batches_around_powers_of_two";
    BatchOffsetHas32Bits breaks Batch in "size::far_copies_and_fills";
    FillCountHas16Bits breaks Fill in "size::fills_around_powers_of_two";
    BindingSkewHas7Bits breaks Binding in "size::views_at_every_skew";
    BindingOffsetHas32Bits breaks Binding in "size::far_views";

    FullDeviceGivesNoKind breaks OutOfMemory in "strain::full_device";
    HalfOfTheMemoryIsWasted breaks OutOfMemory in "strain::full_device";
    FillLengthHas31Bits breaks Fill in "strain::fill_past_two_gibibytes";

    TrimWipesNextPage breaks Disjoint in "pool::neighbours_survive_trims_and_growth";
    TrimWipesPreviousPage breaks Disjoint in "pool::neighbours_survive_trims_and_growth";
    GrowthWipesPreviousPage breaks Disjoint in "pool::neighbours_survive_trims_and_growth";

    SegmentTableHas4096Slots breaks Disjoint in "count::live_segments";
    StreamNumberHas8Bits breaks StreamWait in "count::live_streams";
    KernelNumberHas8Bits breaks Compile in "count::kernels_of_one_module";
    ModuleTableHas256Slots breaks Constants in "count::live_modules";
    OnlySixteenConstantsAreSet breaks Constants in "count::constants_of_one_module";

    PositionHas16Bits breaks Completion in "age::stream_after_many_commands";
    EventsComeFromARing breaks EventScope in "age::event_after_many_later_ones";
    StreamsShareARingOfEvents breaks EventScope in "age::pending_event_among_many_later_ones";
    TimestampsComeFromARing breaks Elapsed in "age::timestamps_after_many_later_ones";
    ElapsedTimeHas32Bits breaks Elapsed in "age::seconds_between_events";

    TimedWaitHidesFaults breaks Sticky in "failure::every_way_of_asking";
    FinishHidesFaults breaks Sticky in "driver::every_native_call_reports_a_fault";
    FaultIsReportedOnce breaks Sticky in "driver::every_native_call_reports_a_fault";

    WgslCountsWholeGroups breaks Grid in "launch::item_counts";
    MembersArePacked breaks Layout in "wgsl::padding_is_left_alone";
    BarriersDoNothing breaks Barriers in "wgsl::barriers_in_loops";
    TiesRoundAwayFromZero breaks Arithmetic in "wgsl::conversions";
    UnclaimedFeatureLoads breaks OptionalFeatures in "wgsl::double_floats";
    IndicesAreClamped breaks OutOfBounds in "wgsl::stray_stores_are_dropped";
    IndicesWrapAround breaks OutOfBounds in "wgsl::stray_loads_give_zero";
    DivergentBarriersLoad breaks DivergentBarriers;
    ReportIsNotBound breaks CheckedMode;

    GraphLosesItsLastCommand breaks Replay;
    GraphRunsOnlyOnce breaks Replay;
    GraphHolds256Commands breaks Replay in "graph::longer_than_a_queue";
    GraphHasNoPitchedCopies breaks Replay in "graph::every_transfer";
    GraphUploadsOnlyOnce breaks Replay in "graph::transfers_between_kinds_of_memory";
    GraphHasOneBlockOfValues breaks Replay in "graph::values_of_each_launch";
    GraphMissesPartialOverlaps breaks Replay in "graph::each_command_sees_the_last";
    RefusedGraphHasStarted breaks Replay in "graph::each_command_sees_the_last";
    GraphsHaveTheirOwnQueue breaks ReplayOrder;
    GraphStaysOnItsFirstStream breaks ReplayOrder in "graph::follows_its_stream";
    GraphOvertakesWaits breaks ReplayOrder in "graph::follows_other_streams";
    EventsMissGraphs breaks ReplayOrder in "graph::covered_by_an_event";
    DroppedGraphCancelsReplays breaks GraphLifetime in "graph::dropped_with_replays_in_flight";
    GraphKeyOmitsValues breaks Rebinding in "graph::new_values";
    GraphKeyOmitsAddresses breaks Rebinding in "graph::buffers_change_places";
    GraphKeyOmitsLengths breaks Rebinding in "graph::growing_cache";
    GraphKeyOmitsItems breaks Rebinding in "graph::new_grids";
    GraphKeyOmitsGroupSize breaks Rebinding in "graph::new_grids";
    UpdateReachesQueuedReplays breaks Rebinding in "graph::queued_replays_keep_their_bindings";
    FaultBlamesGraphsStart breaks GraphFailure in "graph::fault_names_its_command";

    CountsAreReadByTheCall breaks Indirect in "indirect::counts_are_read_in_stream_order";
    CountsOffsetIsRounded breaks Indirect in "indirect::counts_in_any_memory";
    ThirdCountIsIgnored breaks Indirect;
    CountOfZeroRunsOneGroup breaks IndirectLimits;
    CountsHave16Bits breaks IndirectLimits in "indirect::many_groups";
    LimitOnCountsIsOneTooLow breaks IndirectLimits in "indirect::many_groups";
    ExcessIsSkippedSilently breaks IndirectLimits in "indirect::counts_past_the_limits";
    ExcessIsClamped breaks IndirectLimits in "indirect::counts_past_the_limits";
    OnlyFirstCountIsChecked breaks IndirectLimits in "indirect::counts_past_the_limits";
    CheckOfCountsOverflows breaks IndirectLimits in "indirect::counts_past_the_limits";

    DownloadOvertakes breaks Downloads;
    FlushWaits breaks Flush;
    FlushLosesTheBatch breaks Flush;
    NewStreamsInheritAFault breaks Renewal in "renewal::after_a_kernel_fault";
    TimestampLosesTheBatch breaks Ranges;
    TimestampsAreTakenByTheCall breaks Profiles;
}

/// Bugs that also show through a feature which the layer builds on the broken call.
pub(crate) const FURTHER_RULES: &[(Bug, Rule)] = &[
    (Bug::QueryCompletesEarly, Rule::TryAccess),
    (Bug::HostWaitReturnsEarly, Rule::WaitAny),
    (Bug::HostWaitReturnsEarly, Rule::HostTasks),
    (Bug::FaultIsSwallowed, Rule::TaskFailure),
    (Bug::FaultIsSwallowed, Rule::GraphFailure),
    (Bug::GraphMissesPartialOverlaps, Rule::Temporaries),
    (Bug::ElapsedTimeIsTooShort, Rule::Profiles),
    (Bug::ElapsedTimeIsTooLong, Rule::Profiles),
];

impl Bug {
    /// Whether it is in the virtual memory, which the other backends do without.
    pub(crate) fn needs_growth_in_place(self) -> bool {
        matches!(
            self,
            Self::TrimWipesNextPage | Self::TrimWipesPreviousPage | Self::GrowthWipesPreviousPage
        )
    }

    /// Whether its device takes only 65,535 groups on an axis. No count is past the host's own limit.
    pub(crate) fn needs_short_grids(self) -> bool {
        matches!(
            self,
            Self::SplitGridRestarts
                | Self::LimitOnCountsIsOneTooLow
                | Self::ExcessIsSkippedSilently
                | Self::ExcessIsClamped
                | Self::OnlyFirstCountIsChecked
                | Self::CheckOfCountsOverflows
        )
    }

    /// Whether its streams keep commands until an event or a wait makes them send those.
    pub(crate) fn batches(self) -> bool {
        matches!(
            self,
            Self::BatchIsNeverFlushed
                | Self::FlushLosesTheBatch
                | Self::TimestampLosesTheBatch
                | Self::DroppedGraphCancelsReplays
                | Self::UpdateReachesQueuedReplays
        )
    }

    /// Whether it shows as a hang, and not as a wrong result.
    pub(crate) fn hangs(self) -> bool {
        matches!(self, Self::BatchIsNeverFlushed | Self::QueryNeedsAWait)
    }
}
