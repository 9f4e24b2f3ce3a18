use anyhow::Result;
use hal_core::{Arg, Buffer, Element, ErrorKind, Grid, Signature};

use crate::support::{SUITE, combine, device, module};

#[test]
fn a_log_counts_the_authors_lines() -> Result<()> {
    let device = device!();
    let code = "kernel void broken(HAL_LAUNCH) {\n    HAL_BEGIN(broken);\n    no_such_name = 1;\n}";
    let error =
        device.load(&module(Signature::new("broken"), code).constant("N", 1u32)).unwrap_err();
    assert_eq!((error.kind(), error.driver_code()), (ErrorKind::Compile, Some(-11)));
    let log = error.log().unwrap();
    assert!(log.contains("no_such_name") && log.contains(":3:"), "{log}");
    Ok(())
}

#[test]
fn a_kernel_that_differs_from_its_signature_is_refused() -> Result<()> {
    let device = device!();
    let saxpy = || Signature::new("saxpy");
    let buffers = || saxpy().read::<f32>("x").read_write::<f32>("y");
    let sized = "__attribute__((reqd_work_group_size(8, 1, 1))) kernel void k(HAL_LAUNCH) {}";
    let unbound = "kernel void k(global uint *x, HAL_LAUNCH) { x[0] = 1; }";
    for (signature, code, cause) in [
        (Signature::new("absent"), SUITE, "does not define"),
        (buffers(), SUITE, "4 parameters, not 3"),
        (buffers().value::<u32>("a"), SUITE, "`a` is `float`"),
        (buffers().value::<[f32; 2]>("a"), SUITE, "`a` is `float`"),
        (
            saxpy().read_write::<f32>("y").read::<f32>("x").value::<f32>("a"),
            SUITE,
            "in the place of",
        ),
        (saxpy().read::<f32>("x").read::<f32>("y").value::<f32>("a"), SUITE, "`const`"),
        (saxpy().read::<i32>("x").write::<f32>("y").value::<f32>("a"), SUITE, "`x` is `float*`"),
        (Signature::new("k"), sized, "group size"),
        (Signature::new("k").write::<u32>("x"), unbound, "HAL_BEGIN(k)"),
        (Signature::new("k"), "\0", "NUL"),
    ] {
        let error = device.load(&module(signature, code)).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Compile, "{error}");
        assert!(error.to_string().contains(cause), "no {cause:?} in {error}");
    }
    Ok(())
}

#[test]
fn values_may_be_renamed_but_not_swapped() -> Result<()> {
    let device = device!();
    let code = "kernel void k(uint rows, uint step, uint columns, HAL_LAUNCH) { HAL_BEGIN(k); }";
    let load = |names: [&str; 3]| {
        device.load(&module(names.iter().fold(Signature::new("k"), |k, n| k.value::<u32>(n)), code))
    };
    load(["m", "stride", "n"])?;
    load(["step", "columns", "depth"])?;
    for names in [["columns", "step", "rows"], ["step", "columns", "rows"], ["step", "rows", "n"]] {
        let error = load(names).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Compile, "{error}");
        let cause = format!("`rows` in the place of `{}`", names[0]);
        assert!(error.to_string().contains(&cause), "{error}");
    }
    Ok(())
}

#[test]
fn constants_keep_their_type_and_bits() -> Result<()> {
    let device = device!();
    let code = "kernel void k(global uint *out, HAL_LAUNCH) {
        HAL_BEGIN(k);
        if (HAL_INDEX(0) > 0 || HAL_LEN(out) < 5) return;
        out[0] = as_uint(LEAST); out[1] = as_uint(TINY); out[2] = as_uint(-ZERO); out[3] = MOST;
    #if FLAG
        out[4] = 7;
    #endif
    }";
    let source = module(Signature::new("k").write::<u32>("out"), code)
        .constant("LEAST", i32::MIN)
        .constant("TINY", -1.1754945e-38f32)
        .constant("ZERO", -0.0f32)
        .constant("MOST", u32::MAX)
        .constant("FLAG", true);
    let stream = device.stream()?;
    let out = stream.zeros::<u32>(5)?;
    stream.launch(&device.load(&source)?.kernel("k")?, Grid::items(1), (&out,))?;
    assert_eq!(stream.download(&out)?, [1 << 31, (-1.1754945e-38f32).to_bits(), 0, u32::MAX, 7]);
    Ok(())
}

#[test]
fn the_most_buffers_and_values_fit_together() -> Result<()> {
    let device = device!();
    let (inputs, bytes) = (device.limits().max_buffers - 1, device.limits().max_value_bytes);
    let names: Vec<_> = (0..inputs).map(|index| format!("in{index}")).collect();
    let params: String = names.iter().map(|name| format!("global const uint *{name}, ")).collect();
    let terms: String = names.iter().map(|n| format!(" + (HAL_LEN({n}) ? {n}[0] : 0)")).collect();
    let code = format!(
        "typedef struct {{ uchar bytes[{bytes}]; }} Blob;
        kernel void k(global uint *out, {params}Blob blob, HAL_LAUNCH) {{
            HAL_BEGIN(k);
            if (HAL_INDEX(0) == 0 && HAL_LEN(out)) out[0] = blob.bytes[{bytes} - 1]{terms};
        }}"
    );
    let signature = Signature::new("k").write::<u32>("out");
    let signature = names.iter().fold(signature, |signature, name| signature.read::<u32>(name));
    let signature = signature.value_of("blob", Element::opaque(bytes, 1));
    let kernel = device.load(&module(signature, &code))?.kernel("k")?;

    let stream = device.stream()?;
    let data = stream.upload(&(0..=inputs as u32).collect::<Vec<_>>())?;
    let views =
        (0..=inputs).map(|at| data.slice(at..=at)).collect::<Result<Vec<Buffer<u32>>, _>>()?;
    let blob = vec![200; bytes];
    let args: Vec<_> = views.iter().map(Arg::buffer).chain([Arg::bytes(&blob)]).collect();
    stream.launch(&kernel, Grid::items(1), &args[..])?;
    assert_eq!(stream.download(&views[0])?, [200 + (1..=inputs as u32).sum::<u32>()]);
    Ok(())
}

#[test]
fn arguments_stay_right_while_cached_sub_buffers_come_and_go() -> Result<()> {
    let device = device!();
    let (stream, combine) = (device.stream()?, combine(&device)?);
    // 70 granules have 2,485 ranges, which is more than a segment keeps sub-buffers for.
    let (step, granules) = (device.limits().alignment / 4, 70);
    let data = stream.zeros::<u32>(step * granules)?;
    let ones = stream.upload(&[1u32; 300])?;
    let (mut expected, one) = (vec![0u32; data.len()], Grid::items(1).group_size(1));
    let ranges = (0..granules).flat_map(|first| (first..granules).map(move |last| (first, last)));
    for (turn, (first, last)) in ranges.clone().chain(ranges.take(50)).enumerate() {
        let start = first * step + turn % step;
        let view = data.slice(start..(last + 1) * step)?;
        // The changing lengths also turn over the cache of hidden arguments.
        stream.launch(&combine, one, (&view, &view, &ones.slice(..=turn % 300)?, 2u32))?;
        expected[start] = expected[start].wrapping_mul(2).wrapping_add(1);
    }
    assert!(stream.download(&data)? == expected);
    Ok(())
}

#[test]
fn a_buffer_may_have_the_name_of_a_built_in_function() -> Result<()> {
    let device = device!();
    let code = "kernel void k(global ulong *step, HAL_LAUNCH) {
        HAL_BEGIN(k);
        if (HAL_INDEX(0) < HAL_LEN(step)) step[HAL_INDEX(0)] = HAL_LEN(step);
    }";
    let kernel =
        device.load(&module(Signature::new("k").write::<u64>("step"), code))?.kernel("k")?;
    let stream = device.stream()?;
    let out = stream.zeros::<u64>(3)?;
    stream.launch(&kernel, Grid::items(2), (&out.slice(1..)?,))?;
    assert_eq!(stream.download(&out)?, [0, 2, 2]);
    Ok(())
}
