//! Gives the shared library its name, keeps it loaded, and hides what is not the interface's.

/// Changes only when a program that was built against an earlier header would stop working.
const ABI_VERSION: u32 = 0;

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    let target = |key: &str| std::env::var(format!("CARGO_CFG_TARGET_{key}")).unwrap_or_default();
    let options = if target("VENDOR") == "apple" {
        // The system never unloads a library that has thread-local values.
        format!("-install_name,@rpath/libhal.{ABI_VERSION}.dylib")
    } else if target("FAMILY") == "unix" {
        // The layer's threads and exit handlers outlive `dlclose`. Excluding the other crates hides
        // the OpenCL backend's `cl*` functions, which would take the place of the real library's.
        format!("-soname,libhal.so.{ABI_VERSION},-z,nodelete,--exclude-libs,ALL")
    } else {
        return;
    };
    println!("cargo::rustc-cdylib-link-arg=-Wl,{options}");
}
