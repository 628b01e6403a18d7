# Builds for every platform from Linux x86-64, and publishes. Needs micromamba or conda. See docs/platforms.md.

# The one version number. Gradle reads it there too.
VERSION := $(shell sed -n 's/^version = "\(.*\)"$$/\1/p' Cargo.toml)
RELEASE := build/release

# Each platform's folder in the jar, and Rust's name for it.
PLATFORMS := linux-x86_64-glibc linux-aarch64-glibc linux-x86_64-musl linux-aarch64-musl macos-aarch64 macos-x86_64 windows-x86_64
triple.linux-x86_64-glibc := x86_64-unknown-linux-gnu
triple.linux-aarch64-glibc := aarch64-unknown-linux-gnu
triple.linux-x86_64-musl := x86_64-unknown-linux-musl
triple.linux-aarch64-musl := aarch64-unknown-linux-musl
triple.macos-aarch64 := aarch64-apple-darwin
triple.macos-x86_64 := x86_64-apple-darwin
triple.windows-x86_64 := x86_64-pc-windows-gnu

target_flag = --target $(triple.$(1))$(if $(findstring glibc,$(1)),.$(GLIBC))
built = target/cross/$(triple.$(1))
library_name = $(if $(findstring windows,$(1)),tensormap_jni.dll,libtensormap_jni.$(if $(findstring macos,$(1)),dylib,so))
command_name = tensormap$(if $(findstring windows,$(1)),.exe)
library = build/native/$(1)/$(call library_name,$(1))

WITH_CROSS := env PATH="$(CROSS)/bin:$(ZIG)/bin:$$PATH" CARGO_TARGET_DIR=target/cross MACOSX_DEPLOYMENT_TARGET=$(MACOS)
# $(call cross_cargo,SUBCOMMAND,PROFILE). The variable lets a stable compiler build its standard library.
cross_cargo = $(WITH_CROSS) RUSTC_BOOTSTRAP=1 cargo-zigbuild $(1) --locked --config .cargo/dist.toml --profile $(2)
TARGET_FLAGS = $(foreach each,$(PLATFORMS),$(call target_flag,$(each)))

define newline


endef

cross-libraries: $(CROSS_ENV) $(ZIG_ENV)
	$(call cross_cargo,zigbuild,dist-library) --package tensormap-jni $(TARGET_FLAGS)
	rm -rf build/native
	$(foreach each,$(PLATFORMS),install -D $(call built,$(each))/dist-library/$(call library_name,$(each)) $(call library,$(each))$(newline))
	$(WITH_CROSS) python scripts/platforms/licences.py >build/native/THIRD-PARTY-LICENSES.txt

cross-commands: $(CROSS_ENV) $(ZIG_ENV)
	$(call cross_cargo,zigbuild,dist) --package tensormap-cli $(TARGET_FLAGS)
	rm -rf build/commands
	$(foreach each,$(PLATFORMS),install -D -t build/commands/$(each) $(call built,$(each))/dist/$(call command_name,$(each))$(newline))

PREBUILT_GRADLE := $(GRADLE) -Ptensormap.prebuilt=build/native

dist-jars: cross-libraries
	$(PREBUILT_GRADLE) :tensormap-hub:dist

dist-all: dist-jars cross-commands ## Like dist, with all seven platforms' libraries in the jar, and the command for each
	cp -R build/commands/. build/dist
	$(if $(filter linux-x86_64-glibc,$(PLATFORMS)),cp build/commands/linux-x86_64-glibc/tensormap build/dist)

dist-linux: ## Like dist-all, for Linux with glibc alone
	$(MAKE) dist-all PLATFORMS="linux-x86_64-glibc linux-aarch64-glibc"

publish: ## Publish the jars with sources, API docs and POMs to build/repository
	$(GRADLE) publish

release: check-jar ## Leave the Maven bundle, the crates and the command's archives in build/release. It uploads nothing
	$(if $(MODERN_JAVA_HOME),,$(error A release includes tensormap-ffm, so MODERN_JAVA_HOME must name a JDK 22 or later))
	rm -rf $(RELEASE) build/staging
	mkdir -p $(RELEASE)
	$(PREBUILT_GRADLE) -Ptensormap.publishTo=build/staging/maven publish
	find build/staging/maven -name 'maven-metadata.xml*' -delete
	jar --create --no-manifest --file $(RELEASE)/tensormap-$(VERSION)-maven.zip -C build/staging/maven dev
	$(WITH_CROSS) cargo package --locked --allow-dirty --package tensormap --package tensormap-cli
	cp target/cross/package/tensormap-$(VERSION).crate target/cross/package/tensormap-cli-$(VERSION).crate $(RELEASE)
	$(foreach each,$(PLATFORMS),scripts/platforms/archive-command $(each) $(VERSION) $(RELEASE)$(newline))
	cd $(RELEASE) && sha256sum -- * >SHA256SUMS

.PHONY: cross-libraries cross-commands dist-jars dist-all dist-linux publish release
