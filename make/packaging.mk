# Publications, and checks that each documented way of installing works. See docs/installing.md.

.PHONY: publish check-packaging check-consumers check-clone

publish: ## Publish the jars with sources, API docs and POMs to build/repository
	$(GRADLE) publish

check-packaging: check-consumers check-clone ## Check every way of installing

check-consumers: publish ## Build a Kotlin and a Java project against build/repository (needs Maven)
	tests/consumers/check kotlin-gradle
	tests/consumers/check java-maven
	$(if $(MODERN_JAVA_HOME),tests/consumers/check java-ffm)

check-clone: ## Use a fresh clone of HEAD through includeBuild and cargo install
	tests/consumers/check include-build
	tests/consumers/check cargo-install
