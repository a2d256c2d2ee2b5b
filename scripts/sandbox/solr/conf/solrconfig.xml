<config>
  <luceneMatchVersion>9.11</luceneMatchVersion>
  <schemaFactory class="ClassicIndexSchemaFactory"/>
  <!-- Without its log, a kill would lose the updates since the last commit. -->
  <updateHandler class="solr.DirectUpdateHandler2"><updateLog/></updateHandler>
  <requestHandler name="/select" class="solr.SearchHandler"/>
  <!-- For a core that is created with property.tolerant=true. -->
  <updateRequestProcessorChain name="tolerant" default="${tolerant:false}">
    <processor class="solr.TolerantUpdateProcessorFactory"/>
    <processor class="solr.RunUpdateProcessorFactory"/>
  </updateRequestProcessorChain>
</config>
