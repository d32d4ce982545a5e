# Copy this to .github/workflows. It needs a runner with Docker, NVIDIA's container toolkit and a card, on which
# /srv/glowplug holds model_list.json and the models. The history stays in that folder.
name: Nightly benchmarks

on:
  schedule:
    - cron: "0 2 * * *"
  workflow_dispatch:

permissions:
  contents: read

concurrency: benchmarks

jobs:
  suite:
    runs-on: [self-hosted, linux, x64]
    timeout-minutes: 480
    env:
      DATA: /srv/glowplug
    steps:
      - uses: actions/checkout@v4
      - name: Build
        run: docker build -f examples/nightly/Dockerfile --build-arg "REF=$GITHUB_SHA" -t glowplug-suite .git
      - name: Run the suite
        run: >-
          docker run --rm --gpus all --user "$(id -u)" -v "$DATA:/data" -w /data glowplug-suite
          suite model_list.json --baseline last --commit "$GITHUB_SHA" --branch "$GITHUB_REF_NAME"
          --build-url "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY/actions/runs/$GITHUB_RUN_ID"
      - name: Write the report
        if: ${{ !cancelled() }}
        run: docker run --rm --user "$(id -u)" -v "$DATA:/data" -w /data glowplug-suite report -o report.html
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: report
          path: ${{ env.DATA }}/report.html
