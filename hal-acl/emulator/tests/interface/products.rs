//! `aclnnMatmul` and `aclnnAddmm`.

use crate::harness::*;

/// A view that starts `offset` elements into the memory at `data`.
fn view(shape: &[i64], strides: &[i64], offset: usize, data: usize) -> usize {
    let (dims, steps, stored) = (shape.as_ptr(), strides.as_ptr(), i64::MAX);
    word!(aclCreateTensor(dims, shape.len(), 0, steps, offset, 2, &raw const stored, 1, data))
}

fn matrix(rows: i64, columns: i64, data: usize) -> usize {
    view(&[rows, columns], &[columns, 1], 0, data)
}

fn scalar(value: f32) -> usize {
    word!(aclCreateScalar(&raw const value, 0))
}

/// The workspace's size and the executor, or the error's code and message.
fn plan(name: &str, operands: &[usize], math: i8) -> Result<(usize, usize), (i32, String)> {
    let (mut size, mut executor) = (0_usize, NULL);
    let rest = [math as usize, &raw mut size as usize, &raw mut executor as usize];
    // SAFETY: both pointers are live, and the emulator checks its handles.
    match unsafe { invoke(&format!("{name}GetWorkspaceSize"), &[operands, &rest].concat()) } as i32
    {
        0 => Ok((size, executor)),
        code => Err((code, message())),
    }
}

/// Queues the operator, and gives its workspace.
fn queue(name: &str, operands: &[usize], math: i8) -> usize {
    let (size, executor) = plan(name, operands, math).unwrap();
    let workspace = device(size);
    // SAFETY: no argument is a host pointer.
    assert_eq!(unsafe { invoke(name, &[workspace, size, executor, NULL]) } as i32, 0);
    workspace
}

fn result(name: &str, operands: &[usize], math: i8, data: usize, count: usize) -> Vec<f32> {
    queue(name, operands, math);
    check!(aclrtSynchronizeDevice());
    read(data, count)
}

#[track_caller]
fn assert_invalid(name: &str, operands: &[usize], math: i8, cause: &str) {
    let (code, message) = plan(name, operands, math).unwrap_err();
    assert!(code == 161002 && message.contains(cause), "{code}: {message}");
}

scenario!(matmul_takes_any_strides_and_offsets, [], || {
    // The right matrix fills more than one band, and its columns end within a group of four.
    let (m, k, n) = (3, 67, 250);
    let values: Vec<f32> = (0..40_000).map(|i| (i * i % 13 - 6) as f32).collect();
    let (input, data) = (upload(&values), device(4 * (m * n + 1) as usize));
    let at = |index: i64| values[index as usize];
    for (a, b) in [([k, 1], [n, 1]), ([k, 1], [1, k]), ([1, m], [1, k + 3]), ([0, 2], [2 * n, 2])] {
        let (left, right) = (view(&[m, k], &a, 5, input), view(&[k, n], &b, 3, input));
        let out = view(&[m, n], &[n, 1], 1, data);
        let term = |i, p| at(5 + i / n * a[0] + p * a[1]) * at(3 + p * b[0] + i % n * b[1]);
        let expected: Vec<f32> = (0..m * n).map(|i| (0..k).map(|p| term(i, p)).sum()).collect();
        assert_eq!(result("aclnnMatmul", &[left, right, out], 0, data + 4, 750), expected);
    }
    assert_eq!(read::<u32>(data, 1), [0xFAFA_FAFA]);
});

scenario!(addmm_scales_and_broadcasts_its_bias, [], || {
    let (square, data) = (matrix(2, 2, upload(&[1_f32, 2.0, 3.0, 4.0])), device(16));
    let (out, pair) = (matrix(2, 2, data), upload(&[100_f32, 200.0]));
    let addmm = |bias, [left, right]: [usize; 2], beta| {
        result("aclnnAddmm", &[bias, left, right, scalar(beta), scalar(2.0), out], 0, data, 4)
    };
    let (row, column) = (view(&[2], &[1], 0, pair), matrix(2, 1, pair));
    assert_eq!(addmm(row, [square; 2], 1.0), [114.0, 220.0, 130.0, 244.0]);
    assert_eq!(addmm(column, [square; 2], 0.5), [64.0, 70.0, 130.0, 144.0]);
    assert_eq!(addmm(out, [square; 2], -1.0), [-50.0, -50.0, -100.0, -100.0]);
    assert_eq!(addmm(matrix(1, 1, upload(&[f32::NAN])), [square; 2], 0.0), [14., 20., 30., 44.]);
    let empty = [matrix(2, 0, NULL), matrix(0, 2, NULL)];
    assert_eq!(addmm(row, empty, 1.0), [100.0, 200.0, 100.0, 200.0]);
    let (size, executor) = plan("aclnnMatmul", &[empty[1], square, empty[1]], 0).unwrap();
    check!(aclnnMatmul(NULL, size, executor, NULL));
});

/// 1 + 2⁻¹¹ + 2⁻¹³, which HF32 and f16 round in opposite directions.
const PRECISE: f32 = 1.0 + 5.0 / 8192.0;
const AS_HF32: f32 = 1.0 + 1.0 / 2048.0;
const AS_F16: f32 = 1.0 + 1.0 / 1024.0;

fn check_precisions(expected: [Option<f32>; 5]) {
    let (x, data) = (matrix(1, 1, upload(&[PRECISE])), device(4));
    let operands = [x, x, matrix(1, 1, data)];
    for (math, rounded) in (0..).zip(expected) {
        match rounded {
            Some(x) => assert_eq!(result("aclnnMatmul", &operands, math, data, 1), [x * x]),
            None => assert_invalid("aclnnMatmul", &operands, math, "cubeMathType"),
        }
    }
}

scenario!(an_a2_rounds_by_the_cube_math_type, [], || {
    check_precisions([Some(PRECISE), Some(AS_HF32), Some(AS_F16), Some(AS_HF32), None]);
});

scenario!(a_310p_multiplies_only_in_f16, [("PROFILE", "310p")], || {
    check_precisions([None, Some(AS_F16), Some(AS_F16), None, None]);
});

scenario!(products_check_their_operands, [], || {
    let (input, data, one) = (device(64), device(64), scalar(1.0));
    let (wide, tall, out) = (matrix(2, 3, input), matrix(3, 2, input), matrix(2, 2, data));
    assert_eq!(plan("aclnnMatmul", &[wide, NULL, out], 0).unwrap_err().0, 161001);
    assert_eq!(plan("aclnnAddmm", &[NULL, wide, tall, one, one, out], 0).unwrap_err().0, 161001);
    let shape = [2_i64, 2].as_ptr();
    let halves = word!(aclCreateTensor(shape, 2, 1, NULL, 0, 2, shape, 2, data));
    let endless = [[2, 1 << 38], [1 << 38, 2]].map(|shape| view(&shape, &[0, 0], 0, input));
    for (operands, cause) in [
        ([wide, wide, out], "k-axes"),
        ([tall, wide, out], "not 3 by 3"),
        ([wide, tall, view(&[2, 2], &[1, 2], 0, data)], "not contiguous"),
        ([view(&[3], &[1], 0, input), tall, out], "only matrices"),
        ([wide, tall, halves], "only f32"),
        ([endless[0], endless[1], out], "more elements"),
    ] {
        assert_invalid("aclnnMatmul", &operands, 0, cause);
    }
    assert_invalid("aclnnAddmm", &[wide, wide, tall, one, one, out], 0, "broadcast");
    assert_invalid("aclnnMatmul", &[wide, tall, matrix(2, 2, input)], 0, "overlaps");
    expect_violations(&["KernelArguments"]);

    let executor = || plan("aclnnMatmul", &[wide, tall, out], 0).unwrap().1;
    check!(aclnnAddmm(device(16), 16, executor(), NULL) => 161002);
    check!(aclnnMatmul(device(16), 12, executor(), NULL) => 161002);
    check!(aclnnMatmul(NULL, 16, executor(), NULL) => 161001);
    check!(aclnnMatmul(input, 16, executor(), NULL) => 161002, KernelArguments);
});

scenario!(a_product_runs_late_and_faults_outside_its_memory, [], || {
    let (input, data) = (upload(&[3_f32]), device(4));
    let (x, out) = (matrix(1, 1, input), matrix(1, 1, data));
    queue("aclnnMatmul", &[x, x, out], 0);
    assert_eq!(read::<u32>(data, 1), [0xFAFA_FAFA]);
    check!(aclrtSynchronizeDevice());
    assert_eq!(read::<f32>(data, 1), [9.0]);

    queue("aclnnMatmul", &[matrix(1, 9, input), matrix(9, 1, input), out], 0);
    check!(aclrtSynchronizeDevice() => 507015, OutOfRange);
    let workspace = queue("aclnnMatmul", &[x, x, out], 0);
    check!(aclrtFree(workspace) => 0, ReleaseUnderPendingWork);
    check!(aclrtSynchronizeDevice() => 507015, OutOfRange, OutOfRange);
});
