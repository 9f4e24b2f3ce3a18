//! `.npy` files as arguments and outputs.

use bytemuck::{Pod, cast_slice};
use npyz::{NpyHeader, Order};

use crate::{Folder, SAXPY};

impl Folder {
    /// Writes a file as `numpy.save` does.
    fn save_as<T: Pod>(&self, name: &str, descr: &str, fortran: &str, shape: &str, data: &[T]) {
        let header =
            format!("{{'descr': {descr}, 'fortran_order': {fortran}, 'shape': {shape}, }}");
        let header = format!("{header:245}\n");
        self.write(
            name,
            &[b"\x93NUMPY\x01\x00\xf6\x00", header.as_bytes(), cast_slice(data)].concat(),
        );
    }

    fn save<T: Pod>(&self, descr: &str, shape: &str, data: &[T]) {
        self.save_as("in.npy", descr, "False", shape, data);
    }

    fn update(&self) -> crate::Outcome {
        self.run("--arg v=in.npy --out v=out.npy")
    }

    #[track_caller]
    fn assert_out<T: Pod>(&self, descr: &str, shape: &[u64], data: &[T]) {
        let file = self.read::<u8>("out.npy");
        let mut rest = file.as_slice();
        let header = NpyHeader::from_reader(&mut rest).unwrap();
        assert_eq!(header.dtype(), npyz::DType::parse(descr).unwrap());
        assert_eq!((header.shape(), header.order()), (shape, Order::C));
        assert_eq!(rest, cast_slice::<T, u8>(data));
    }
}

#[test]
fn an_output_keeps_the_dtype_and_shape_of_its_argument() {
    let folder = Folder::with_variable("", "array<u32>", "v[1] += 1;");
    for (descr, shape) in
        [("'|u1'", [2, 4]), ("'|b1'", [8, 1]), ("'<f2'", [2, 2]), ("'<i4'", [1, 2])]
    {
        folder.save(descr, &format!("({}, {})", shape[0], shape[1]), &[1u32, 0]);
        folder.update().succeeds();
        folder.assert_out(descr, &shape, &[1u32, 1]);
    }
}

#[test]
fn any_other_output_has_the_shaders_type() {
    let outputs = |ty, body, options| {
        let folder =
            Folder::with_variable("enable f16, wgpu_f64; struct S { a: f32, b: vec2i }", ty, body);
        folder.run(&format!("--out v=out.npy {options}")).succeeds();
        folder
    };
    outputs("atomic<i32>", "atomicSub(&v, 3);", "").assert_out("'<i4'", &[], &[-3]);
    outputs("array<f16, 3>", "v[2] = 1;", "").assert_out("'<f2'", &[3], &[0u16, 0, 0x3c00]);
    outputs("array<f64>", "v[1] = 0.1;", "--arg v=zeros:2x1").assert_out(
        "'<f8'",
        &[2, 1],
        &[0.0, 0.1],
    );
    outputs("array<i64>", "v[0] -= 1;", "--arg v=-5000000000").assert_out(
        "'<i8'",
        &[1],
        &[-5_000_000_001i64],
    );
    outputs("array<vec3u>", "v[0].z = 1;", "--arg v=zeros:1").assert_out(
        "'<u4'",
        &[1, 4],
        &[0, 0, 1, 0],
    );
    let record = "[('a', '<f4'), ('', '|V4'), ('b', '<i4', (2,))]";
    outputs("array<S, 1>", "v[0].b.y = 9;", "").assert_out(record, &[1], &[0, 0, 0, 9]);
}

#[test]
fn fortran_order_and_big_endian_data_keep_their_meaning() {
    let folder = Folder::with_variable("", "array<u32>", "v[1] += 100;");
    let by_columns = [1u32, 4, 2, 5, 3, 6].map(u32::to_be);
    folder.save_as("in.npy", "'>u4'", "True", "(2, 3)", &by_columns);
    folder.update().succeeds();
    folder.assert_out("'>u4'", &[2, 3], &[1u32, 102, 3, 4, 5, 6].map(u32::to_be));
}

#[test]
fn rows_and_records_without_padding_are_given_it() {
    let folder = Folder::with_variable("", "array<vec3u>", "v[3] += v[1];");
    folder.save("'<u4'", "(4, 3)", &(0..12).collect::<Vec<u32>>());
    folder.update().succeeds();
    folder.assert_out("'<u4'", &[4, 3], &[0, 1, 2, 3, 4, 5, 6, 7, 8, 12, 14, 16]);

    let prelude = "struct S { a: u32, b: vec2u }";
    let folder = Folder::with_variable(prelude, "array<S>", "v[1].a = v[0].b.y;");
    let packed = "[('a', '<u4'), ('b', '<u4', (2,))]";
    folder.save(packed, "(2,)", &[1, 2, 3, 4, 5, 6]);
    folder.update().succeeds();
    folder.assert_out(packed, &[2], &[1, 2, 3, 3, 5, 6]);
    let padded = "[('a', '<u4'), ('pad', '<f4'), ('b', '<u4', (2,))]";
    folder.save(padded, "(2,)", &[1, 9, 2, 3, 4, 9, 5, 6]);
    folder.update().succeeds();
    folder.assert_out(padded, &[2], &[1, 9, 2, 3, 3, 9, 5, 6]);

    folder.save("[('b', '<u4', (2,)), ('a', '<u4')]", "(1,)", &[0; 3]);
    folder.update().fails(2, &["`v`", "`b` comes before `a`"]);
    folder.save("[('a', '<u4'), ('b', '<u4')]", "(2,)", &[0; 4]);
    folder.update().fails(2, &["`v`", "records have 8 bytes", "16"]);
}

#[test]
fn a_uniform_is_a_record_its_words_or_pythons_numbers() {
    let folder = Folder::with(SAXPY);
    let run = || folder.run("--arg params=in.npy --arg x=4,4 --arg y=1,1 --out y=y");
    let assert_understood = || {
        run().succeeds();
        assert_eq!(folder.read::<f32>("y"), [3.0, 1.0]);
    };
    let words = [1, 0.5f32.to_bits()];
    folder.save("[('count', '<u4'), ('alpha', '<f4')]", "()", &words);
    assert_understood();
    folder.save("'<u4'", "(2,)", &words);
    assert_understood();
    folder.save("'<f8'", "(2,)", &[1.0, 0.5]);
    assert_understood();
    folder.save("'<f8'", "(2,)", &[1.5, 0.5]);
    run().fails(2, &["`params`", "1.5 is not a value of u32"]);
}

#[test]
fn a_dtype_that_contradicts_the_shader_is_named() {
    let floats = Folder::with_variable("", "array<f32>", "v[0] = 1;");
    let words = Folder::with_variable("", "array<vec2u>", "v[0].y = 1;");
    for (folder, descr, shape, named) in [
        (&floats, "'<f8'", "(2,)", "float64; convert it with astype(np.float32)"),
        (&floats, "'<f2'", "(8,)", "float16"),
        (&floats, "'<i4'", "(4,)", "int32"),
        (&floats, "[('a', '<f8')]", "(2,)", "float64 at byte 0"),
        (&floats, "'<U4'", "(1,)", "text"),
        (&words, "'<i8'", "(1, 2)", "int64"),
    ] {
        folder.save(descr, shape, &[0u8; 16]);
        folder.update().fails(2, &["`v`", "in.npy", named]);
    }
    words.save("'<u8'", "(1,)", &[5u64]);
    words.update().succeeds();
    words.assert_out("'<u8'", &[1], &[(1u64 << 32) + 5]);
}

#[test]
fn a_damaged_file_is_named() {
    let folder = Folder::with_variable("", "array<f32>", "v[0] = 1;");
    folder.save("'<f4'", "(3,)", &[0.0f32; 2]);
    folder.update().fails(2, &["`v`", "announces 12 bytes of data, and 8 follow"]);
    folder.save("'<f4'", "(4294967296, 4294967296)", &[0.0f32; 0]);
    folder.update().fails(2, &["`v`", "too large"]);
    folder.save("'|O'", "(1,)", &[0u8; 8]);
    folder.update().fails(2, &["`v`", "no NumPy array of numbers"]);
    folder.write("in.npy", b"1,2,3");
    folder.update().fails(2, &["`v`", "no NumPy array of numbers"]);
}
