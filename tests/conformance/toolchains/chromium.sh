#!/bin/bash
# Debian's Chromium runs a page's script and prints the page, with --no-sandbox as in Docker.
echo '<body><script>document.body.append("sum=" + (40 + 2))</script>' >page.html
browser=(chromium --headless --no-sandbox --disable-background-networking --disable-component-update
    --host-resolver-rules='MAP * ~NOTFOUND' --user-data-dir="$PWD/profile")
"${browser[@]}" --dump-dom "file://$PWD/page.html" | grep sum=42
"${browser[@]}" --print-to-pdf=page.pdf "file://$PWD/page.html"
head -c 5 page.pdf | grep %PDF-
