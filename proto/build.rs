/// For the messages that are part of an agent's record.
const STORED: &str = "#[derive(serde::Serialize, serde::Deserialize)] #[serde(default, rename_all = \"camelCase\")]";

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=gateway.proto");
    tonic_prost_build::configure()
        .build_transport(false)
        .bytes(".atoll.v1.Chunk")
        .bytes(".atoll.v1.Order")
        .bytes(".atoll.v1.Facts")
        .skip_debug([".atoll.v1.Token", ".atoll.v1.JoinRequest"])
        .type_attribute(".atoll.v1.AppKey", "#[derive(PartialOrd, Ord)]")
        .type_attribute(".atoll.v1.Tailoring", STORED)
        .type_attribute(".atoll.v1.Tenancy", STORED)
        .type_attribute(
            ".atoll.v1.Order.action",
            r#"#[expect(clippy::large_enum_variant, reason = "nearly all are runs")]"#,
        )
        .type_attribute(".atoll.v1.Share", STORED)
        .compile_fds(protox::compile(["gateway.proto"], ["."])?)?;
    Ok(())
}
