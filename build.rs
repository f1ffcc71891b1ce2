fn main() {
    // `sqlx::migrate!` embeds this folder, but cannot tell cargo about a new file in it.
    println!("cargo:rerun-if-changed=migrations");
    // The target names the PostgreSQL build to download.
    println!("cargo:rustc-env=TARGET={}", std::env::var("TARGET").expect("cargo sets TARGET"));
}
