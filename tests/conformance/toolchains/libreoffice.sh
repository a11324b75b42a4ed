#!/bin/bash
# LibreOffice turns a text into a document, and that into a PDF and back into a text.
echo 'The quick brown fox' >letter.txt
office=(soffice --headless "-env:UserInstallation=file://$PWD/profile")
"${office[@]}" --convert-to odt letter.txt
"${office[@]}" --convert-to pdf letter.odt
"${office[@]}" --convert-to txt --outdir back letter.odt
head -c 5 letter.pdf | grep %PDF-
grep 'quick brown fox' back/letter.txt
